# Runs `kubeadm $1` with the configuration on standard input, then writes $3 to the file $2.
set -eu
config=$(mktemp)
trap 'rm -f "$config"' EXIT
sed "s/@VERSION@/$(kubeadm version -o short)/" >"$config"
echo 1 >/proc/sys/net/ipv4/ip_forward

# A run that was cut short has left files and open ports, to which kubeadm's checks would object.
if [ ! -e "$2.begun" ]; then
    ignored=NumCPU,Swap,FileAvailable--etc-kubernetes-pki-ca.crt
    kubeadm "$1" phase preflight --config "$config" --ignore-preflight-errors=$ignored
    touch "$2.begun"
fi
if [ "$1" = join ] && [ -e /etc/kubernetes/kubelet.conf ]; then
    systemctl start kubelet # it has joined, and kubeadm would refuse to do so twice
else
    quiet=$([ "$1" = join ] || echo --skip-token-print)
    kubeadm "$1" --config "$config" --ignore-preflight-errors=all $quiet
fi
printf %s "$3" >"$2"
