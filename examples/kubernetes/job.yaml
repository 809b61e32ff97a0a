# One run in three pods. It needs a ConfigMap with `test.yaml` and `start-at`: see docs/scale-out.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: perfscale
spec:
  completionMode: Indexed
  # These two and `--shard` must have the same number.
  completions: 3
  parallelism: 3
  # A second try would be late. The other shards go on, and the merge says which one failed.
  backoffLimitPerIndex: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: perfscale
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: perfscale
      containers:
        - name: perfscale
          image: perfscale
          # The log has the JSON summary and nothing else. `kubectl describe pod` shows any error.
          command: [sh, -c, 'exec perfscale "$@" 2>/dev/termination-log', sh]
          args:
            - run
            - --file=/load/test.yaml
            - --shard=$(JOB_COMPLETION_INDEX)/3
            - --run-id=$(RUN_ID)
            - --start-at=$(START_AT)
            - --prometheus=0.0.0.0:9464
            - --threads=2
            - --summary-export=-
            - --quiet
          env:
            - name: RUN_ID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['batch.kubernetes.io/controller-uid']
            - name: START_AT
              valueFrom:
                configMapKeyRef: { name: perfscale, key: start-at }
          ports:
            - { name: metrics, containerPort: 9464 }
          # A CPU limit would throttle the generator, and that would be counted as latency.
          resources:
            requests: { cpu: "2", memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: load, mountPath: /load, readOnly: true }
      volumes:
        - name: load
          configMap: { name: perfscale }
