apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: facesieve
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # or a Service named facesieve would set FACESIEVE_* variables
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: facesieve
          image: {{ .Values.image | quote }}
          args:
            - serve
            - --grpc=0.0.0.0:50051
            - --metrics=0.0.0.0:9464
            {{- if .Values.gpus }}
            - --device=cuda
            {{- else }}
            - --workers={{ .Values.cores }}
            {{- end }}
            {{- with .Values.kafka.servers }}
            - {{ printf "--kafka=%s" . | quote }}
            - {{ printf "--group=%s" $.Values.kafka.group | quote }}
            {{- end }}
            {{- range .Values.args }}
            - {{ . | quote }}
            {{- end }}
          envFrom:
            - secretRef: { name: {{ .Values.secret | quote }} }
          ports:
            - { name: grpc, containerPort: 50051 }
            - { name: metrics, containerPort: 9464 }
          readinessProbe:
            httpGet: { path: /ready, port: metrics }
            periodSeconds: 5
          livenessProbe:
            httpGet: { path: /live, port: metrics }
            initialDelaySeconds: 30
            timeoutSeconds: 5
          resources:
            requests:
              cpu: {{ .Values.cores }}
              memory: {{ .Values.memory }}
            limits:
              memory: {{ .Values.memory }}
              {{- with .Values.gpus }}
              nvidia.com/gpu: {{ . }}
              {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: spool, mountPath: /tmp }
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: spool
          emptyDir: { sizeLimit: {{ .Values.spool }} }
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
