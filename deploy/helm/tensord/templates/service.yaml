# Headless, since a session lives on one daemon.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "tensord.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "tensord.labels" . | nindent 4 }}
  ports:
    - {name: grpc, port: 7447}
    - {name: metrics, port: 9447}
