#!/bin/bash
# A Kubernetes of one node, as process 1 of fresh namespaces, which end with it.
# Usage: kubernetes.sh FOLDER, where FOLDER holds the settings and the images.
set -eu
[ $$ = 1 ] || exit 2
cd "$1"
address=10.77.0.1
hostname one
ip link set lo up
ip address add "$address/32" dev lo
echo 1 >/proc/sys/net/ipv4/ip_forward

# The kubelet must change nothing of the machine around it.
for folder in /run /var/lib /var/log /usr/libexec /opt; do mount -t tmpfs none "$folder"; done
awk '$3 ~ /^cgroup/ {print $2}' /proc/mounts | xargs -n 1 mount -o remount,bind,ro
for folder in /proc/sys/vm /proc/sys/kernel; do
    mount --bind "$folder" "$folder"
    mount -o remount,bind,ro "$folder"
done
mount --make-rshared /

start() { "$@" >"$1.log" 2>&1 & }
export KUBECONFIG=$PWD/admin.yaml
start etcd --data-dir /run/etcd --unsafe-no-fsync
start kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir certificates \
    --bind-address 127.0.0.1 --advertise-address "$address" --endpoint-reconciler-type none \
    --token-auth-file tokens.csv --authorization-mode RBAC --service-cluster-ip-range 10.78.0.0/24 \
    --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
    --service-account-issuer https://one --kubelet-preferred-address-types InternalIP
start containerd --config containerd.toml
until kubectl get --raw /readyz >/dev/null 2>&1; do sleep 0.5; done
for image in *.tar; do ctr --namespace k8s.io images import "$image"; done
common=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0)
start kube-controller-manager "${common[@]}" --controllers \
    job,garbagecollector,serviceaccount,nodelifecycle,taint-eviction-controller,ttl-after-finished
start kube-scheduler "${common[@]}"
start kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" --node-ip "$address"
touch started
wait
