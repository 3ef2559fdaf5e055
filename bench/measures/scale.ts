import { figure, interleave } from "../figures.ts";
import type { Sizes } from "../sizes.ts";
import type { Workload } from "../workloads.ts";
import type { Measure } from "./measure.ts";

/** The heap that the Bicep gives a 512 MB instance. With more, a peak shows only how long garbage is left lying. */
export const SMALL_INSTANCE = { nodeOptions: ["--max-old-space-size=256", "--initial-old-space-size=128"] };

/** A workload of this size, against one of a tenth of it. */
export function scaleOf(workloadOf: (size: number) => Workload, size: number, { rounds, warmUp }: Sizes): Measure {
  const [small, large] = [workloadOf(size / 10), workloadOf(size)];
  return {
    needs: [small, large],
    async take(_lab, backlogOf) {
      if (warmUp) for (const workload of [small, large]) await backlogOf(workload).warmUp();
      const all = await interleave(rounds, {
        one: () => backlogOf(small).tailrace(SMALL_INSTANCE),
        ten: () => backlogOf(large).tailrace(SMALL_INSTANCE),
      });
      return [
        figure(
          "Time",
          "times",
          all.map(({ one, ten }) => ten.seconds / one.seconds),
          { atMost: 11 },
        ),
        figure(
          "Peak memory",
          "times",
          all.map(({ one, ten }) => ten.peakBytes / one.peakBytes),
          { atMost: 1.3 },
        ),
        figure(
          "Peak memory of the larger",
          "MB",
          all.map(({ ten }) => ten.peakBytes / 2 ** 20),
          { atMost: 512 },
        ),
        figure(
          "Time of the larger",
          "s",
          all.map(({ ten }) => ten.seconds),
        ),
      ];
    },
  };
}
