sources:
  shop:
    connection: SOURCE_SQL
    hashKey: HASH_KEY
    tables:
      dbo.orders:
        hash:
          - email
targets:
  reporting:
    type: postgres
    connection: TARGET_POSTGRES
    tables: &a1
      - from: orders
      - from: orders
        into: dbo.kept
        mode: soft-delete
      - from: orders
        into: dbo.versions
        mode: history
      - from: orders
        into: dbo.trail
        mode: audit
  warehouse:
    type: sqlserver
    connection: TARGET_SQL
    tables: *a1
  lake:
    type: lake
    connection: LAKE
    container: lake
  hook:
    type: webhook
    connection: HOOK
    secret: HOOK_SECRET
verify:
  enabled: false
capture:
  batch: 1KB
