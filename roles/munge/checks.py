from testinfra.host import Host

from rackwright.rolekit.asking import ask


def test_the_head_accepts_this_nodes_credentials(host: Host, head: Host) -> None:
    # The credential is restricted to root, lasts a minute, and is used up by the next line.
    credential = ask(host, "munge is not answering", "munge --no-input --restrict-uid 0 --ttl 60")
    ask(head, "munge on the head rejects the credential", "echo %s | unmunge", credential)
