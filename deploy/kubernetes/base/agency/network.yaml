apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: protocol
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: fedid}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {fedid/client: "true"}
      ports:
        - port: 7300
        - port: 7443
  egress:
    - to:
        - namespaceSelector:
            matchExpressions: [{key: fedid/party, operator: In, values: [authority, matcher]}]
          podSelector:
            matchLabels: {app.kubernetes.io/name: fedid}
      ports:
        - port: 7300
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: clients
spec:
  podSelector:
    matchLabels: {fedid/client: "true"}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: fedid}
      ports:
        - port: 7300
        - port: 7443
