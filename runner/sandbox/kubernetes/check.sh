# shellcheck shell=sh
# Starts the check in a pod, after the shared supervisor.sh. The runner defines _proctor_confirm_plan and
# _proctor_start before it.

_proctor_tree=/.proctor/tree _proctor_written=/.proctor/tree

[ ! -e /var/run/secrets/kubernetes.io/serviceaccount/token ] || _proctor_refuse sandbox the pod was given a token
_proctor_confirm_plan

# The kubelet sets these whatever the pod's spec says.
unset KUBERNETES_PORT KUBERNETES_SERVICE_HOST KUBERNETES_SERVICE_PORT KUBERNETES_SERVICE_PORT_HTTPS
unset KUBERNETES_PORT_443_TCP KUBERNETES_PORT_443_TCP_ADDR KUBERNETES_PORT_443_TCP_PORT KUBERNETES_PORT_443_TCP_PROTO
# The image's own. Only an interactive shell reads it, so the pod's spec need not blank it.
case ${ENV-} in /* | \$*) unset ENV ;; esac

_proctor_supervise _proctor_start
_proctor_await_leave
exit "${_proctor_status:?}"
