apiVersion: batch/v1
kind: CronJob
metadata:
  name: backup
spec:
  schedule: 17 2 * * *
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      # A job that can't be scheduled would otherwise hold off all later ones.
      activeDeadlineSeconds: 21600
      template:
        spec:
          restartPolicy: Never
          # The party's volume attaches to one host at a time.
          affinity:
            podAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: kubernetes.io/hostname
                  labelSelector:
                    matchLabels: {app.kubernetes.io/name: fedid}
          containers:
            - name: backup
              # Each weekday's archive replaces last week's, so a deleted record leaves them in a week.
              # A killed backup leaves a .partial file on a volume without nameless files, such as NFS. It
              # would keep deleted records for good, so the next backup removes it.
              command:
                - sh
                - -ec
                - |
                  rm -f /backups/*.tar.*.partial
                  exec fedid backup "$PARTY" "/backups/$(date -u +%a).tar"
              env:
                - {name: PARTY, value: ""}
              resources:
                requests: {cpu: 100m, memory: 256Mi}
                limits: {memory: 1Gi}
              volumeMounts:
                # Writable, because an SQLite file is copied beside itself before it is archived.
                - {name: data, mountPath: /var/lib/fedid}
                - {name: backups, mountPath: /backups}
                - {name: policy, mountPath: /etc/fedid/policy, readOnly: true}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: data-fedid-0}
            - name: backups
              persistentVolumeClaim: {claimName: backups}
            # Only the authority has one.
            - name: policy
              configMap: {name: policy, optional: true}
