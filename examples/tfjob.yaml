# A Kubeflow TFJob whose parameter servers are tensorworkerd. See docs/deploying.md.
#
# Name your own two images: the one from `make image`, and one with TensorFlow and train.py.
apiVersion: v1
kind: ConfigMap
metadata:
  name: ratings-ps
data:
  # The cluster comes from TF_CONFIG, and the memory limit and the threads from `resources`.
  tensorworker.conf: |
    storage = { roots = [ "/checkpoints" ]; };
    drain = { timeout = "30s"; snapshot = "/snapshot/last"; };
    admin = { metrics_listen = "0.0.0.0:9464"; };
---
# Every pod of the job mounts it. Size it for the checkpoints, and for twice the model.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ratings
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 100Gi}
---
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: ratings
spec:
  runPolicy:
    cleanPodPolicy: Running  # Stops the servers and the workers when the chief is done.
  tfReplicaSpecs:
    PS:
      replicas: 2
      restartPolicy: OnFailure
      template:
        spec:
          # drain.preemption_grace (20 s), drain.timeout, and the time to write the snapshot.
          terminationGracePeriodSeconds: 180
          securityContext: &pod-security
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            fsGroup: 65532
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: tensorflow  # The operator looks for this name, and for that of the first port.
              image: registry.example.com/tensorworker:0.1.0
              args: [--config, /etc/tensorworker/tensorworker.conf]
              ports:
                - {name: tfjob-port, containerPort: 2222}
                - {name: metrics, containerPort: 9464}
              env:
                - name: POD
                  valueFrom:
                    fieldRef: {fieldPath: metadata.name}
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {cpu: "4", memory: 16Gi}
              securityContext:
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              startupProbe:  # Up to ten minutes to load a snapshot.
                grpc: {port: 2222}
                periodSeconds: 2
                failureThreshold: 300
              readinessProbe:  # Fails while it drains.
                grpc: {port: 2222}
                periodSeconds: 5
                timeoutSeconds: 5
              livenessProbe:  # Passes while it drains or is saturated, since a kill loses the model.
                exec:
                  command: [tensorworkerctl, status]
                periodSeconds: 30
                timeoutSeconds: 20
                failureThreshold: 4
              volumeMounts:
                - {name: config, mountPath: /etc/tensorworker, readOnly: true}
                - {name: tmp, mountPath: /tmp}  # For the admin socket.
                - {name: state, mountPath: /checkpoints, subPath: checkpoints}
                # A pod's name is its task's, such as ratings-ps-0, so its successor finds this.
                - {name: state, mountPath: /snapshot, subPathExpr: snapshots/$(POD)}
          volumes:
            - name: config
              configMap: {name: ratings-ps}
            - name: tmp
              emptyDir: {medium: Memory, sizeLimit: 1Mi}
            - &state
              name: state
              persistentVolumeClaim: {claimName: ratings}
    Chief:
      replicas: 1
      restartPolicy: OnFailure
      template: &trainer
        spec:
          securityContext: *pod-security
          containers:
            - name: tensorflow
              image: registry.example.com/ratings:1
              command: [python, train.py]
              volumeMounts:
                - {name: state, mountPath: /checkpoints, subPath: checkpoints}
          volumes: [*state]
    Worker:
      replicas: 2
      restartPolicy: OnFailure
      template: *trainer
