import { hostOf, Names, packageContainer } from 'shared.bicep'

param names Names
param location string
param tags object
@description('The settings that the config names. Each becomes a Key Vault reference.')
param settingNames string[]
param maxInstances int
param instanceMemoryMB int
param readyTargets string[]
param subnet string

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2024-11-30' existing = { name: names.identity }
resource storage 'Microsoft.Storage/storageAccounts@2025-06-01' existing = { name: names.storage }
resource bus 'Microsoft.ServiceBus/namespaces@2024-01-01' existing = { name: names.bus }
resource insights 'Microsoft.Insights/components@2020-02-02' existing = { name: names.insights }

resource plan 'Microsoft.Web/serverfarms@2025-03-01' = {
  name: '${names.app}-plan'
  location: location
  tags: tags
  kind: 'functionapp'
  sku: { name: 'FC1', tier: 'FlexConsumption' }
  properties: { reserved: true }
}

var clientId = identity.properties.clientId
var platformSettings = [
  { name: 'AZURE_CLIENT_ID', value: clientId }
  { name: 'AzureWebJobsStorage__blobServiceUri', value: storage.properties.primaryEndpoints.blob }
  { name: 'AzureWebJobsStorage__tableServiceUri', value: storage.properties.primaryEndpoints.table }
  { name: 'AzureWebJobsStorage__credential', value: 'managedidentity' }
  { name: 'AzureWebJobsStorage__clientId', value: clientId }
  { name: 'ServiceBus__fullyQualifiedNamespace', value: hostOf(bus.properties.serviceBusEndpoint) }
  { name: 'ServiceBus__credential', value: 'managedidentity' }
  { name: 'ServiceBus__clientId', value: clientId }
  // Only an address, since local authentication is off.
  { name: 'APPLICATIONINSIGHTS_CONNECTION_STRING', value: insights.properties.ConnectionString }
  { name: 'APPLICATIONINSIGHTS_AUTHENTICATION_STRING', value: 'ClientId=${clientId};Authorization=AAD' }
]
// Node.js may size its heap for more memory than a small instance has. Arguments slow a cold start, so no other gets any.
// Under that limit alone, Node.js collects garbage so often that a backlog takes a third more CPU.
var heapSettings = instanceMemoryMB == 512
  ? [{ name: 'languageWorkers__node__arguments', value: '--max-old-space-size=256 --initial-old-space-size=128' }]
  : []
var vaultSettings = map(settingNames, name => {
  name: name
  value: '@Microsoft.KeyVault(VaultName=${names.vault};SecretName=${replace(name, '_', '-')})'
})

resource app 'Microsoft.Web/sites@2025-03-01' = {
  name: names.app
  location: location
  tags: { ...tags, 'azd-service-name': 'tailrace' }
  kind: 'functionapp,linux'
  identity: { type: 'UserAssigned', userAssignedIdentities: { '${identity.id}': {} } }
  properties: {
    serverFarmId: plan.id
    httpsOnly: true
    keyVaultReferenceIdentity: identity.id
    virtualNetworkSubnetId: empty(subnet) ? null : subnet
    siteConfig: { minTlsVersion: '1.2', appSettings: concat(platformSettings, heapSettings, vaultSettings) }
    functionAppConfig: {
      runtime: { name: 'node', version: '24' }
      scaleAndConcurrency: {
        instanceMemoryMB: instanceMemoryMB
        maximumInstanceCount: maxInstances
        alwaysReady: map(readyTargets, target => { name: 'function:apply-${toLower(target)}', instanceCount: 1 })
      }
      deployment: {
        storage: {
          type: 'blobContainer'
          value: '${storage.properties.primaryEndpoints.blob}${packageContainer}'
          authentication: { type: 'UserAssignedIdentity', userAssignedIdentityResourceId: identity.id }
        }
      }
    }
  }

  resource scm 'basicPublishingCredentialsPolicies' = { name: 'scm', properties: { allow: false } }
  resource ftp 'basicPublishingCredentialsPolicies' = { name: 'ftp', properties: { allow: false } }
}

output id string = app.id
output host string = app.properties.defaultHostName
