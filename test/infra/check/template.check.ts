import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { PACKAGE_ROOT } from "../../../cli/package.ts";
import { TRIAL_CONFIG_FILE } from "../../../cli/project/unpack.ts";
import { TRIAL_DATABASES } from "../../../infra/deploy/deployment.ts";
import { PARAMETERS } from "../../../infra/deploy/parameters.ts";
import { CLAIMS_CONTAINER } from "../../../shared/targets/events/claims.ts";
import { type App, appFor } from "./app.ts";
import { faultsOf } from "./faults.ts";
import { DEPLOYER, GROUP, Project, type Template } from "./template.ts";

const read = (file: string) => readFileSync(join(PACKAGE_ROOT, file), "utf8");
const project = new Project();
afterAll(() => project.remove());

function anotherProject(): Project {
  const other = new Project();
  onTestFinished(() => other.remove());
  return other;
}

describe("the Bicep", () => {
  let compiled: ReturnType<Project["compile"]>;
  beforeAll(() => {
    compiled = project.compile();
  });

  test("compiles and lints with no diagnostic", () => {
    expect(compiled.diagnostics).toBe("");
    expect(compiled.template.resources).toBeDefined();
  });

  test("has a diagnostic for a mistyped property, which still compiles, and for a lint rule", () => {
    const { template, diagnostics } = anotherProject()
      .edit("infra/modules/bus.bicep", (text) => `${text.replace("requiresSession", "requireSession")}\nvar spare = 1`)
      .compile();
    expect(template).toBeDefined();
    expect(diagnostics).toMatch(/requireSession/);
    expect(diagnostics).toMatch(/no-unused-vars/);
  });

  test("takes each parameter from an azd variable that is checked and documented", () => {
    const { parameters } = JSON.parse(read("infra/main.parameters.json"));
    expect(Object.keys(parameters).sort()).toEqual(Object.keys(compiled.template.parameters).sort());
    const variables = JSON.stringify(parameters).match(/TAILRACE_\w+/g);
    expect(variables.toSorted()).toEqual([...Object.keys(PARAMETERS), "TAILRACE_TRIAL"].sort());
    for (const name of variables) expect(read("docs/deployment.md")).toContain(`| \`${name}\``);
  });

  test("cannot be deployed with no one to alert", () => {
    expect(compiled.template.parameters.alertEmail).not.toHaveProperty("defaultValue");
  });
});

describe("the template for tailrace.yaml", () => {
  let template: Template;
  let app: App;
  beforeAll(async () => {
    template = project.evaluate();
    app = await appFor(project.path("tailrace.yaml"));
  });

  test("fits the app", async () => {
    expect(await faultsOf(template, app)).toEqual([]);
  });

  test("links each alert to the runbook that the app serves", () => {
    for (const { properties } of template.alerts) {
      expect(properties.description).toMatch(/'https:\/\/\{0\}\/api\/docs\/runbook\.md', .*outputs\.host/);
    }
  });

  test("shares no metric alert with a deployment on another tier of bus, whose scope would have to move", () => {
    const namesOf = (one: Template) => one.all("Insights/metricAlerts").map(({ id }) => id);
    const names = [template, project.evaluate({ busTier: "Premium" })].flatMap(namesOf);
    expect(new Set(names).size).toBe(2 * JSON.parse(read("infra/alerts.json")).metric.length);
  });

  test("lets claim checks expire when the docs say, and no other blob", () => {
    const [{ properties }] = template.all("Storage/storageAccounts/managementPolicies");
    const [{ definition }, ...others] = properties.policy.rules;
    expect([definition.filters.prefixMatch, others]).toEqual([[`${CLAIMS_CONTAINER}/`], []]);
    const days = definition.actions.baseBlob.delete.daysAfterModificationGreaterThan;
    for (const page of ["sinks", "security"]) {
      expect(read(`docs/${page}.md`)).toMatch(new RegExp(`${CLAIMS_CONTAINER}.* ${days} days`));
    }
  });

  test("keeps a deleted blob for as long as the docs say", () => {
    const { deleteRetentionPolicy } = template.all("Storage/storageAccounts/blobServices")[0].properties;
    expect(deleteRetentionPolicy.enabled).toBe(true);
    expect(read("docs/security.md")).toContain(`deleted blob can be restored for ${deleteRetentionPolicy.days} days`);
  });

  test("keeps an instance ready only for the function of each target that is named", () => {
    const readyIn = (one: Template) => one.site.properties.functionAppConfig.scaleAndConcurrency.alwaysReady;
    expect(readyIn(template)).toEqual([]);
    const { name, subscriptionName } = app.triggers.find(({ type }) => type === "serviceBusTrigger");
    expect(readyIn(project.evaluate({ alwaysReady: subscriptionName }))).toEqual([
      { name: `function:${name}`, instanceCount: 1 },
    ]);
  });

  test("grants exactly the roles that the security page lists", () => {
    const places = { storageAccounts: "storage account", containers: "journal container", tables: "state table" };
    const others = { namespaces: "namespace", topics: "topic", vaults: "vault", components: "Application Insights" };
    const granted = template.grants.map(({ who, role, scope }) => {
      const holder = { app: "App", [DEPLOYER]: "Operators" }[who];
      return `| ${holder} | \`${role}\` | ${{ ...places, ...others }[scope.split("/").at(-2)]} |`;
    });
    const page = read("docs/security.md").replace(/ +/g, " ");
    expect(granted.sort()).toEqual(page.match(/^\| (App|Operators) \| `.+?` \| .+? \|/gm).sort());
  });

  const lacking = (pattern: RegExp) => () => template.without(({ id }) => pattern.test(id));
  const lackingRole = (name: string) => () => {
    const roleId = JSON.parse(read("infra/roles.json"))[name];
    return template.without(({ properties }) => properties?.roleDefinitionId?.endsWith(roleId));
  };
  const changed = (change: (copy: Template) => unknown) => () => {
    const copy = template.without(() => false);
    change(copy);
    return copy;
  };
  const lackingSetting = (name: () => string) =>
    changed(({ site: { properties } }) => {
      properties.siteConfig.appSettings = properties.siteConfig.appSettings.filter((one) => one.name !== name());
    });

  test.each([
    ["a source's setting", lackingSetting(() => app.config.sources[0].connection), /is not set/],
    ["the table endpoint", lackingSetting(() => "AzureWebJobsStorage__tableServiceUri"), /AzureWebJobsStorage is miss/],
    ["the identity's client id", lackingSetting(() => "AZURE_CLIENT_ID"), /AZURE_CLIENT_ID is not provided/],
    ["a subscription", lacking(/topics\/\w+\/subscriptions\/[^/]+$/), /has no session subscription/],
    ["a filter", lacking(/rules\/to-all$/), /does not admit/],
    ["the journal's container", lacking(/containers\/tailrace-journal$/), /There is no .*tailrace-journal/],
    ["the role to receive", lackingRole("Azure Service Bus Data Receiver"), /is not Azure Service Bus Data Receiver/],
    ["the role to read secrets", lackingRole("Key Vault Secrets User"), /is not Key Vault Secrets User/],
    ["the role that the scaler needs", lacking(/roleDefinitions\/[^/']+$/), /is not Microsoft.ServiceBus.*read/],
    ["the action group", lacking(/actionGroups/), /No one hears/],
    ["an output", changed(({ outputs }) => delete outputs.TAILRACE_BUS_NAMESPACE), /TAILRACE_BUS_NAMESPACE is missing/],
    [
      "the ban on shared keys",
      changed((copy) => delete copy.all("Storage/storageAccounts")[0].properties.allowSharedKeyAccess),
      /accepts keys/,
    ],
  ])("would not fit without %s", async (_, broken, fault) => {
    expect((await faultsOf(broken(), app)).join("\n")).toMatch(fault);
  });

  test.each([
    ["reads a new setting", () => ({ code: `${app.code} process.env.NEW_THING` }), /NEW_THING is not provided/],
    ["has a new kind of trigger", () => ({ triggers: [{ name: "f", type: "queueTrigger" }] }), /queueTrigger of f/],
    ["serves a page with no key", () => ({ triggers: [{ name: "f", type: "httpTrigger" }] }), /f asks for no key/],
    ["has an unmonitored timer", () => ({ triggers: [{ type: "timerTrigger", useMonitor: false }] }), /miss a tick/],
    ["lost a runbook entry", () => ({ runbook: app.runbook.replace(/^#+ blocked$/gim, "") }), /blocked has no entry/],
  ])("would not fit an app that %s", async (_, change, fault) => {
    expect((await faultsOf(template, { ...app, ...change() })).join("\n")).toMatch(fault);
  });
});

test("new sources and targets need no edit to the Bicep, in a config as a Windows editor saves it", async () => {
  const config = `\uFEFFsources:
  north: { connection: &sql SHARED_SQL, admin: NORTH_ADMIN, hashKey: Hash_Key, tables: &tables { "[dbo].[Order Lines]": { hash: [Note] } } }
  south: { connection: *sql, hashKey: Hash_Key, rotate: auto, admin: SOUTH_ADMIN, databases: [a, b], tables: *tables }
targets:
  Cold-Copy_2: { type: sqlserver, connection: *sql, schema: "{source}" }
  no: { type: postgres, connection: OFF, sources: [north] }
`;
  const other = anotherProject().edit("tailrace.yaml", () => config.replaceAll("\n", "\r\n"));
  const template = other.evaluate();
  expect(await faultsOf(template, await appFor(other.path("tailrace.yaml")))).toEqual([]);
  expect(template.all("ServiceBus/namespaces/topics/subscriptions")).toHaveLength(3);
  expect(template.site.properties.siteConfig.appSettings.filter(({ value }) => value[0] === "@")).toHaveLength(4);
});

describe("the size of instances", () => {
  const one = "sources: { a: { connection: SQL } }";
  test.for([
    [512, one],
    [512, `${one}\ncapture: { interval: 30s }`],
    [512, "sources: { a: { connection: SQL, databases: [x] } }"],
    [2048, "sources: { a: { connection: SQL, databases: [x, y] } }"],
    [2048, "sources: { a: { connection: SQL }, b: { connection: OTHER } }"],
    [2048, "sources: { a: { connection: SQL, loadConnections: 8 } }"],
    [2048, `${one}\ncapture: { poll: 500ms }`],
    [2048, `${one}\ncapture: { batch: 16MB }`],
    [2048, one, { instanceMemoryMB: 2048 }],
    [512, `${one}\ncapture: { poll: 500ms }`, { instanceMemoryMB: 512 }],
  ])("is %i MB for %j, and only a small one has a limit on its heap", ([size, config, parameters]) => {
    const { site, settings } = anotherProject()
      .edit("tailrace.yaml", () => config)
      .evaluate(parameters);
    expect(site.properties.functionAppConfig.scaleAndConcurrency.instanceMemoryMB).toBe(size);
    const [, heap, first] = /heap to (\d+) MB.+ until it has (\d+) MB/.exec(read("docs/cost.md"));
    const options = `--max-old-space-size=${heap} --initial-old-space-size=${first}`;
    expect(settings.languageWorkers__node__arguments).toBe(size === 512 ? options : undefined);
  });
});

test("a sink's secret comes from the vault, and the app is let in to its container, queue or topic alone", async () => {
  const account = `${GROUP}/providers/Microsoft.Storage/storageAccounts/lake`;
  const namespace = `${GROUP}/providers/Microsoft.ServiceBus/namespaces/firm`;
  const hubs = `${GROUP}/providers/Microsoft.EventHub/namespaces/hubs`;
  const config = `sources:
  shop: { connection: SOURCE_SQL }
targets:
  lake: { type: lake, connection: LAKE, container: raw, path: a, resource: ${account} }
  twin: { type: lake, connection: LAKE, container: raw, path: b, resource: ${account} }
  keyed: { type: lake, connection: OTHER_LAKE, container: raw }
  hook: { type: webhook, connection: HOOK_URL, secret: HOOK_SECRET }
  orders: { type: servicebus, connection: FIRM, queue: shop/orders, resource: ${namespace} }
  news: { type: servicebus, connection: FIRM, topic: news, resource: ${namespace} }
  each: { type: kafka, connection: HUBS, resource: ${hubs} }
  all: { type: kafka, connection: HUBS, topic: changes, resource: ${hubs} }
`;
  const other = anotherProject().edit("tailrace.yaml", () => config);
  const template = other.evaluate();
  expect(template.settings.HOOK_SECRET).toMatch(/SecretName=HOOK-SECRET/);
  expect(template.grants.filter(({ scope }) => scope.startsWith(GROUP))).toEqual([
    { who: "app", role: "Storage Blob Data Contributor", scope: `${account}/blobServices/default/containers/raw` },
    { who: "app", role: "Azure Service Bus Data Sender", scope: `${namespace}/topics/news` },
    { who: "app", role: "Azure Service Bus Data Sender", scope: `${namespace}/queues/shop~orders` },
    { who: "app", role: "Azure Event Hubs Data Sender", scope: `${hubs}/eventhubs/changes` },
    { who: "app", role: "Azure Event Hubs Data Sender", scope: hubs },
  ]);
  expect(await faultsOf(template, await appFor(other.path("tailrace.yaml")))).toEqual([]);
});

test("with a webhook, every alert also goes to a workflow that alone holds its address", () => {
  const alertWebhook = "https://127.0.0.1/hook-secret";
  const template = project.evaluate({ alertWebhook });
  const [workflow] = template.all("Logic/workflows");
  const [group] = template.all("Insights/actionGroups");
  // Bicep leaves whatever depends on a secure parameter as an expression.
  expect(group.properties.logicAppReceivers).toMatch(/listCallbackUrl\(format\('\{0\}\/triggers\/alert'/);
  const { parameters, triggers, actions } = workflow.properties.definition;
  expect(triggers.alert.type).toBe("Request");
  expect([parameters.webhook.type, actions.Post.inputs.uri]).toEqual(["SecureString", "@parameters('webhook')"]);
  const holders = template.resources.filter((one) =>
    /hook-secret|"\[parameters\('(alertW|w)ebhook'\)\]"/.test(JSON.stringify(one)),
  );
  expect(holders).toEqual([workflow]);
});

test("a trial adds the databases that its config names, and lets the operator reach them", async () => {
  const template = project.evaluate({ trial: true, operatorIps: "203.0.113.7, 198.51.100.0/24" });
  expect(await faultsOf(template, await appFor(project.path(TRIAL_CONFIG_FILE)))).toEqual([]);
  const databases = template.all("Sql/servers/databases").map(({ id }) => id.split("/").at(-1));
  expect(databases).toEqual(Object.values(TRIAL_DATABASES));
  expect(template.all("Sql/servers")[0].properties.administrators.sid).toBe(DEPLOYER);
  expect(template.all("Sql/servers/firewallRules").map(({ properties }) => Object.values(properties))).toEqual([
    ["0.0.0.0", "0.0.0.0"],
    ["203.0.113.7", "203.0.113.7"],
    ["198.51.100.1", "198.51.100.254"],
  ]);
});

describe("on a private network", () => {
  const network = `${GROUP}/providers/Microsoft.Network/virtualNetworks/hub`;
  const subnets = { appSubnet: `${network}/subnets/app`, endpointSubnet: `${network}/subnets/endpoints` };
  const endpointsOf = (template: Template) =>
    template.all("Network/privateEndpoints").map((one) => one.properties.privateLinkServiceConnections[0].name);
  const accessTo = (template: Template) =>
    ["Storage/storageAccounts", "KeyVault/vaults", "ServiceBus/namespaces"].map(
      (type) => template.all(type)[0].properties.publicNetworkAccess,
    );

  test("storage and the vault are closed, and a Standard bus stays open", async () => {
    const template = project.evaluate(subnets);
    expect(await faultsOf(template, await appFor(project.path("tailrace.yaml")))).toEqual([]);
    expect(template.site.properties.virtualNetworkSubnetId).toBe(subnets.appSubnet);
    expect(endpointsOf(template)).toEqual(["blob", "table", "vault"]);
    expect(accessTo(template)).toEqual(["Disabled", "Disabled", "Enabled"]);
    const links = template.all("Network/privateDnsZones/virtualNetworkLinks");
    expect(links.map(({ properties }) => properties.virtualNetwork.id)).toEqual([network, network, network]);
  });

  test("a Premium bus is closed too, but for the operators' addresses, in a firm's own zones and groups", () => {
    const operatorGroup = "00000000-0000-0000-0000-000000000002";
    const pagerActionGroup = `${GROUP}/providers/Microsoft.Insights/actionGroups/on-call`;
    const firm = { operatorGroup, pagerActionGroup, dnsZoneGroup: GROUP, operatorIps: "203.0.113.7" };
    const template = project.evaluate({ ...subnets, ...firm, busTier: "Premium" });

    expect(endpointsOf(template)).toEqual(["blob", "table", "vault", "namespace"]);
    expect(accessTo(template)).toEqual(["Enabled", "Enabled", "Enabled"]);
    const firewalls = ["Storage/storageAccounts", "KeyVault/vaults", "ServiceBus/namespaces/networkRuleSets"];
    for (const [{ properties }] of firewalls.map((type) => template.all(type))) {
      const { defaultAction, ipRules } = properties.networkAcls ?? properties;
      expect([defaultAction, ...ipRules.map((rule) => rule.value ?? rule.ipMask)]).toEqual(["Deny", "203.0.113.7"]);
    }
    expect(template.all("Network/privateDnsZones")).toEqual([]);
    expect(new Set(template.grants.map(({ who }) => who))).toEqual(new Set(["app", operatorGroup]));
    for (const { properties } of template.alerts) {
      expect(JSON.stringify(properties.actions).includes(pagerActionGroup)).toBe(properties.severity === 1);
    }
  });
});
