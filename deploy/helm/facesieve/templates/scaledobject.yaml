{{- if .Values.autoscaling.enabled }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ .Release.Name }}
spec:
  scaleTargetRef:
    name: {{ .Release.Name }}
  minReplicaCount: {{ .Values.autoscaling.minReplicas }}
  maxReplicaCount: {{ .Values.autoscaling.maxReplicas }}
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: {{ required "autoscaling needs kafka.servers" .Values.kafka.servers | quote }}
        consumerGroup: {{ .Values.kafka.group | quote }}
        topic: facesieve.jobs
        lagThreshold: {{ .Values.autoscaling.lagPerReplica | quote }}
        offsetResetPolicy: earliest
      {{- with .Values.autoscaling.authentication }}
      authenticationRef:
        name: {{ . | quote }}
      {{- end }}
{{- end }}
