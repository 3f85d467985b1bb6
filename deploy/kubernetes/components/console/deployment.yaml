apiVersion: apps/v1
kind: Deployment
metadata:
  name: console
spec:
  # Sessions and jobs are in the pod's memory, so two pods must never serve at once.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: console}
  template:
    metadata:
      labels: {app.kubernetes.io/name: console, fedid/client: "true"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 35
      containers:
        - name: console
          image: fedid-console
          args: [console, --as, /etc/fedid/agency, --office, /etc/fedid/console/office.toml]
          ports:
            - {name: https, containerPort: 8443}
          startupProbe:
            httpGet: {scheme: HTTPS, path: /healthz, port: https}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {scheme: HTTPS, path: /healthz, port: https}
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {cpu: "2", memory: 3Gi}
          volumeMounts:
            - {name: agency, mountPath: /etc/fedid/agency, readOnly: true}
            - {name: settings, mountPath: /etc/fedid/console, readOnly: true}
            - {name: https, mountPath: /etc/fedid/https, readOnly: true}
            - {name: oidc, mountPath: /etc/fedid/oidc, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: agency
          projected:
            defaultMode: 0440
            sources:
              - configMap: {name: console-client}
              - secret:
                  name: client-tls
                  items:
                    - {key: ca.crt, path: client/ca.crt}
                    - {key: tls.crt, path: client/tls.crt}
                    - {key: tls.key, path: client/tls.key}
        - name: settings
          configMap: {name: console}
        - name: https
          secret: {secretName: console-tls, defaultMode: 0440}
        - name: oidc
          secret: {secretName: console-oidc, defaultMode: 0440}
        # Holds an uploaded export while its job runs.
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: console-client
data:
  # The transformer base/agency/name replaces the second quoted string.
  client.json: '{"server_name": "AGENCY.node.fedid", "target": "fedid:7300"}'
