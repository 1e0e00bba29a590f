# The lab under libvirt or VirtualBox. See docs/lab.md.
#   RACKWRIGHT_INVENTORY=path/to/site vagrant up
require "json"
require "open3"

root = File.dirname(File.expand_path(__FILE__))
inventory = ENV.fetch("RACKWRIGHT_INVENTORY", File.join(root, "inventories", "lab"))
in_checkout = File.join(root, ".venv", "bin", "rackwright")
rackwright = File.executable?(in_checkout) ? in_checkout : "rackwright"
out = File.join(ENV.fetch("VAGRANT_DOTFILE_PATH", File.join(root, ".vagrant")), "rackwright")

begin
  described, errors, status = Open3.capture3(rackwright, "lab", "vagrant", inventory, "--out", out)
rescue Errno::ENOENT
  abort "error: rackwright is not installed\n  fix: pip install #{root}"
end
abort errors unless status.success?

Vagrant.configure("2") do |config|
  config.vm.synced_folder ".", "/vagrant", disabled: true

  JSON.parse(described).each do |guest|
    config.vm.define guest["name"] do |node|
      node.vm.box = guest["box"]
      node.vm.network "private_network", ip: guest["address"],
        virtualbox__intnet: "rackwright", libvirt__forward_mode: "none"
      node.vm.provision "simulated GPUs", type: "shell", inline: guest["provision"], run: "always"

      ["libvirt", "virtualbox"].each do |name|
        node.vm.provider name do |provider|
          provider.cpus = guest["cpus"]
          provider.memory = guest["memory"]
        end
      end
    end
  end
end
