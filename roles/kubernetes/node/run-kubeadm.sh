# Runs `kubeadm $1` with the configuration on standard input, then writes $3 to the file $2.
set -eu
config=$(mktemp) errors=$(mktemp)
trap 'rm -f "$config" "$errors"' EXIT
sed "s/@VERSION@/$(kubeadm version -o short)/" >"$config"
echo 1 >/proc/sys/net/ipv4/ip_forward

# A control plane that has just started is slow, and a join gives up on its first late answer.
patiently() {
    for try in 1 2 3 4 5 6 7 8 9 10; do
        "$@" 2>"$errors" && return
        [ "$2" = join ] && [ "$try" -lt 10 ] && [ ! -e /etc/kubernetes/kubelet.conf ] || break
        tail -n 3 "$errors" | grep -Eq 'Client.Timeout|deadline exceeded|handshake timeout' || break
        sleep 20
    done
    cat "$errors" >&2
    return 1
}

# A run that was cut short has left files and open ports, to which kubeadm's checks would object.
if [ ! -e "$2.begun" ]; then
    ignored=NumCPU,Swap,FileAvailable--etc-kubernetes-pki-ca.crt
    patiently kubeadm "$1" phase preflight --config "$config" --ignore-preflight-errors=$ignored
    touch "$2.begun"
fi
if [ "$1" = join ] && [ -e /etc/kubernetes/kubelet.conf ]; then
    systemctl start kubelet # it has joined, and kubeadm would refuse to do so twice
else
    quiet=$([ "$1" = join ] || echo --skip-token-print)
    patiently kubeadm "$1" --config "$config" --ignore-preflight-errors=all $quiet
fi
printf %s "$3" >"$2"
