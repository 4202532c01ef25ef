metadataSpecVersion: "1.0"
data:
  name: Weir for ClickHouse
  definitionId: 7571d95f-d9ae-4847-9cca-a8264638b1b4
  connectorType: destination
  connectorSubtype: database
  dockerRepository: weir/destination-clickhouse
  dockerImageTag: 0.6.0
  supportsRefreshes: true
  supportLevel: community
  releaseStage: alpha
  tags:
    - language:typescript
