# `verdigris cycle` every hour, in Kubernetes. See docs/operations.md.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: verdigris
spec:
  # The lock and SQLite need a real disk on one node, and not a network share.
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 100Gi}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: verdigris-cycle
spec:
  schedule: "0 * * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3000
  jobTemplate:
    spec:
      backoffLimit: 0  # The next hour's run resumes.
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
          containers:
            - name: cycle
              image: verdigris  # Yours: any image with Verdigris installed.
              # Rejected (3) and inconclusive (4) are results, which must not fail the Job.
              # The shell passes SIGTERM on, since as process 1 it would otherwise drop it.
              command:
                - sh
                - -c
                - |
                  verdigris cycle & cycle=$!
                  trap 'kill "$cycle"; wait "$cycle"' TERM
                  wait "$cycle"; status=$?
                  case $status in 3 | 4) exit 0 ;; *) exit "$status" ;; esac
              workingDir: /var/lib/verdigris
              env:
                - {name: VERDIGRIS_CONFIG, value: /etc/verdigris/verdigris.yaml}
                - {name: HOME, value: /var/lib/verdigris}  # So that models are downloaded once.
                - {name: USER, value: verdigris}
              envFrom:
                # VERDIGRIS_WEBHOOK_URL, VERDIGRIS_WEBHOOK_SECRET and other secrets.
                - secretRef: {name: verdigris, optional: true}
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              resources:
                requests: {cpu: "2", memory: 32Gi}
                limits: {memory: 32Gi, nvidia.com/gpu: "1"}
              volumeMounts:
                - {name: state, mountPath: /var/lib/verdigris}
                - {name: settings, mountPath: /etc/verdigris, readOnly: true}
          volumes:
            - name: state
              persistentVolumeClaim: {claimName: verdigris}
            # kubectl create configmap verdigris --from-file=verdigris.yaml
            - name: settings
              configMap: {name: verdigris}
