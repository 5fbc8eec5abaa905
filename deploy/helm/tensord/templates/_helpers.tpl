{{- define "tensord.labels" -}}
app.kubernetes.io/name: tensord
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The kubelet's own gRPC probe speaks no TLS, so with TLS tensorctl makes the same call. */}}
{{- define "tensord.probe" -}}
timeoutSeconds: 5
periodSeconds: 5
{{- if .Values.plaintext }}
grpc: {port: 7447}
{{- else }}
exec: {command: [tensorctl, health, --ca, /run/tensord/tls/ca.crt]}
{{- end }}
{{- end }}
