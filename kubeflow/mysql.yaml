# Optional: a metadata store that the steps and your own machine can share. First:
#
#   kubectl create secret generic tidegate-mysql --from-literal=password="$(openssl rand -hex 16)"
#
# Then, in the config: metadata: {mysql: {host: tidegate-mysql, database: tidegate}}
apiVersion: v1
kind: Service
metadata:
  name: tidegate-mysql
  labels:
    app.kubernetes.io/name: tidegate-mysql
spec:
  selector:
    app.kubernetes.io/name: tidegate-mysql
  ports:
    - {name: tcp-mysql, port: 3306}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tidegate-mysql
  labels:
    app.kubernetes.io/name: tidegate-mysql
spec:
  serviceName: tidegate-mysql
  selector:
    matchLabels:
      app.kubernetes.io/name: tidegate-mysql
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tidegate-mysql
    spec:
      automountServiceAccountToken: false
      containers:
        - name: mysql
          image: mysql:8.0
          # ML Metadata's client cannot use MySQL's newer default.
          args: [--default-authentication-plugin=mysql_native_password]
          env:
            - {name: MYSQL_RANDOM_ROOT_PASSWORD, value: "yes"}
            - {name: MYSQL_DATABASE, value: tidegate}
            - {name: MYSQL_USER, value: tidegate}
            - name: MYSQL_PASSWORD
              valueFrom:
                secretKeyRef: {name: tidegate-mysql, key: password}
          ports:
            - containerPort: 3306
          readinessProbe:
            tcpSocket: {port: 3306}
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 1Gi}
          volumeMounts:
            # MySQL will not start in a folder that holds lost+found.
            - {name: data, mountPath: /var/lib/mysql, subPath: mysql}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Gi
