apiVersion: pulsemap/v1
kind: App
metadata: {name: shop}
spec:
  discovery:
    autoScaling: {groupName: shop, awaitHealthy: 10m, drain: 5m, replaceAfter: 15m}
    ports: {http: 8080}
  healthChecks: [{name: ready, http: {url: /healthz}, interval: 10s}]
  sinks:
    - recordSet: {hostedZoneId: Z0123456789, name: shop.corp.internal}
