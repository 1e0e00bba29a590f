"""A node group's `bmc:`, and what the commands and roles that use a BMC have to agree on."""

from typing import Annotated

from rackwright.model.values import Hostlist, Label, Section, matching, one_of, whole_number

PASSWORD_SECRET = "bmc_password"
# On the controllers. roles/bmc/node/bmc_client/command.py describes its words and its answer.
BMC_PROGRAM = "/usr/local/lib/rackwright/bmc"


class Bmc(Section):
    """These nodes' management controllers, which the head has to be able to reach."""

    address: Hostlist
    """The BMCs' IPv4 addresses or host names, one for each node, such as 10.40.0.[11-14]."""
    protocol: Annotated[str, one_of("protocol", ("redfish", "ipmi"))]
    """How the power is switched and the events are read: `redfish` or `ipmi`. The console always
    uses IPMI.
    """
    user: Annotated[str, matching(r"[!-9;-~]{1,64}", "a BMC's user", "leave out spaces and colons")]
    """The account on the BMCs. Its password is the secret bmc_password."""
    cipher_suite: Annotated[int, whole_number(1, 17)] | None = None
    """IPMI's cipher suite, usually 17 or on an older BMC 3. By default ipmitool chooses."""
    system: Label | None = None
    """The id of the node under /redfish/v1/Systems, such as System_0. Only a BMC that lists several
    systems needs it, as on an HGX server.
    """
