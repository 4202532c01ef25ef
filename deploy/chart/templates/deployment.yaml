{{- $repository := required "Set image.repository to where you have pushed the image." .Values.image.repository }}
{{- $secret := required "Set secretName to a Secret with DATABASE_URL, WEIR_API_TOKEN and WEIR_SECRET_KEY." .Values.secretName }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "weir.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy: {{ toJson .Values.strategy }}
  selector:
    matchLabels:
      {{- include "weir.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "weir.selector" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      automountServiceAccountToken: false
      # They would add variables named like Weir's own, and like those that --allow-env opens to callers.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      containers:
        - name: scheduler
          image: "{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          command: [scheduler]
          args: {{ concat (list "serve" "--host=0.0.0.0" "--port=8080" "--grpc-port=4317") .Values.args | toJson }}
          envFrom:
            - secretRef: { name: {{ quote $secret }} }
          env:
            # Named, so that a pod does not start without them: it would make a store or a key of its own.
            {{- range list "DATABASE_URL" "WEIR_API_TOKEN" "WEIR_SECRET_KEY" }}
            - name: {{ . }}
              valueFrom:
                secretKeyRef: { name: {{ quote $secret }}, key: {{ . }} }
            {{- end }}
            - { name: WEIR_DATA_DIR, value: /tmp/weir }
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - { name: http, containerPort: 8080 }
            - { name: grpc, containerPort: 4317 }
          # A worker listens once the store is migrated, which it may have to wait for.
          startupProbe:
            httpGet: { path: /livez, port: http }
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /livez, port: http }
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 10
          resources: {{ toJson .Values.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts: {{ prepend .Values.volumeMounts (dict "name" "tmp" "mountPath" "/tmp") | toJson }}
      volumes: {{ prepend .Values.volumes (dict "name" "tmp" "emptyDir" dict) | toJson }}
