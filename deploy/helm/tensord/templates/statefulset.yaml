apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "tensord.labels" . | nindent 4 }}
spec:
  serviceName: {{ .Release.Name | quote }}
  replicas: {{ .Values.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "tensord.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tensord.labels" . | nindent 8 }}
    spec:
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 10 }}
      automountServiceAccountToken: false
      # A service named tensord would set variables that look like the daemon's settings.
      enableServiceLinks: false
      {{- with .Values.runtimeClassName }}
      runtimeClassName: {{ . | quote }}
      {{- end }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      securityContext:
        runAsNonRoot: true
        fsGroup: 7447
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tensord
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          args:
            - --config=/run/tensord/config/tensord.toml
            - {{ printf "--device=%s" .Values.device | quote }}
            - --drain={{ .Values.drainSeconds }}s
            - --log-format=json
            {{- if .Values.plaintext }}
            - --plaintext
            {{- else }}
            - --tls-cert=/run/tensord/tls/tls.crt
            - --tls-key=/run/tensord/tls/tls.key
            {{- end }}
          ports:
            - {name: grpc, containerPort: 7447}
            - {name: metrics, containerPort: 9447}
          # It loads its persistent names first.
          startupProbe:
            failureThreshold: 120
            {{- include "tensord.probe" . | nindent 12 }}
          readinessProbe: {{- include "tensord.probe" . | nindent 12 }}
          # Patient, since a restart ends every session.
          livenessProbe:
            failureThreshold: 24
            {{- include "tensord.probe" . | nindent 12 }}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/tensord}
            - {name: config, mountPath: /run/tensord/config, readOnly: true}
            {{- if not .Values.plaintext }}
            - {name: tls, mountPath: /run/tensord/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          secret: {secretName: {{ .Values.configSecret | quote }}, defaultMode: 288}  # 0440
        {{- if not .Values.plaintext }}
        - name: tls
          secret: {secretName: {{ .Values.tlsSecret | quote }}, defaultMode: 288}
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.state.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.state.size | quote }}}
