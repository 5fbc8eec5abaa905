{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- merge (include "tensord.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  # The alerts expect the job "tensord".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "tensord.labels" . | nindent 6 }}
  endpoints:
    - {port: metrics, interval: 15s}
{{- end }}
