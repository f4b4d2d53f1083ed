# Preflight on four nodes of eight GPUs. The image must have Rankwire; change the numbers to suit.
#   kubectl create secret generic rankwire --from-literal=key="$(openssl rand -hex 32)"
#   kubectl apply -f preflight-job.yaml
#   kubectl logs --tail=-1 -l job-name=rankwire-preflight
apiVersion: v1
kind: Service
metadata:
  name: rankwire-preflight
spec:
  clusterIP: None  # Gives each pod a name in DNS.
  publishNotReadyAddresses: true
  selector:
    job-name: rankwire-preflight
---
apiVersion: batch/v1
kind: Job
metadata:
  name: rankwire-preflight
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 0
  activeDeadlineSeconds: 1800
  template:
    spec:
      subdomain: rankwire-preflight
      restartPolicy: Never
      hostNetwork: true  # So that the node's own ports are tested, and findings name the node and not the pod.
      dnsPolicy: ClusterFirstWithHostNet
      containers:
        - name: preflight
          image: your-image
          command: [rankwire, preflight, --json, --dump-path, /reports]
          env:
            - {name: NNODES, value: "4"}
            - name: NODE_RANK
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - {name: MASTER_ADDR, value: rankwire-preflight-0.rankwire-preflight}
            - {name: MASTER_PORT, value: "29500"}
            - {name: RANKWIRE_SECRET_FILE, value: /secret/key}
          resources:
            limits:
              nvidia.com/gpu: 8  # Add your cluster's RDMA resource.
          securityContext:
            capabilities:
              add: [IPC_LOCK]
          volumeMounts:
            - {name: secret, mountPath: /secret, readOnly: true}
            - {name: shm, mountPath: /dev/shm}
            - {name: reports, mountPath: /reports}
      volumes:
        - name: secret
          secret: {secretName: rankwire, defaultMode: 0400}
        - name: shm
          emptyDir: {medium: Memory}
        - name: reports
          emptyDir: {}  # Name a persistentVolumeClaim to keep the HTML and the lists of nodes.
