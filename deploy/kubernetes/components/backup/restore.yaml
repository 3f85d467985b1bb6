# Never runs by itself: `kubectl create job --from` starts it, with DAY set.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: restore
spec:
  schedule: "@yearly"
  suspend: true
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: restore
              args: [restore, $(PARTY), /backups/$(DAY).tar, --configuration=$(CONFIGURATION)]
              env:
                - {name: PARTY, value: ""}
                - {name: DAY, value: unset}
                - {name: CONFIGURATION, value: auto}
              resources:
                requests: {cpu: 100m, memory: 256Mi}
                limits: {memory: 1Gi}
              volumeMounts:
                - {name: data, mountPath: /var/lib/fedid}
                - {name: backups, mountPath: /backups, readOnly: true}
                # The certificate says whose archive it must be.
                - {name: tls, mountPath: /etc/fedid/tls, readOnly: true}
                # The archive is checked against these.
                - {name: root, mountPath: /etc/fedid/root, readOnly: true}
                - {name: policy, mountPath: /etc/fedid/policy, readOnly: true}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: data-fedid-0}
            - name: backups
              persistentVolumeClaim: {claimName: backups}
            - name: tls
              secret: {secretName: fedid-tls, defaultMode: 0440}
            # The matcher has no secret, and only the authority has a policy.
            - name: root
              secret: {secretName: root, defaultMode: 0440, optional: true}
            - name: policy
              configMap: {name: policy, optional: true}
