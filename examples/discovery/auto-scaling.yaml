apiVersion: pulsemap/v1
kind: Discovery
metadata: {name: shop}
spec:
  autoScaling: {groupName: shop, awaitHealthy: 10m, drain: 5m, replaceAfter: 15m}
  ports: {http: 8080}
  labels: {app: shop}
---
apiVersion: pulsemap/v1
kind: HealthChecks
metadata: {name: shop}
spec:
  workloads: {labels: {app: shop}}
  healthChecks: [{name: ready, http: {url: /healthz}, interval: 10s}]
---
apiVersion: pulsemap/v1
kind: RecordSet
metadata: {name: shop}
spec: {hostedZoneId: Z0123456789, name: shop.corp.internal, workloads: {labels: {app: shop}}}
