-- Sends owners' jobs to the nodes that they paid for, and warns everybody else of them.

local function fate_of(job)
  return ("gets a signal and %d s, and %s"):format(
    site.grace, job.script and job.requeue ~= 0 and "is requeued" or "is cancelled")
end

-- Whether a hostlist such as gpu[01-03,07],big names this node.
local function names_node(hostlist, node)
  if ("," .. hostlist .. ","):find("," .. node .. ",", 1, true) then return true end
  for prefix, ranges, suffix in hostlist:gmatch("([^,%[]+)%[([%d,-]+)%]([^,]*)") do
    local number = node:sub(#prefix + 1, #node - #suffix)
    if node == prefix .. number .. suffix and number:find("^%d+$") then
      for first, last in ranges:gmatch("(%d+)%-?(%d*)") do
        if tonumber(first) <= tonumber(number)
          and tonumber(number) <= (tonumber(last) or tonumber(first)) then return true end
      end
    end
  end
  return false
end

-- Whether some of a group's own nodes are what the job asks for.
local function suits(owner, job, request)
  local is_allowed = false
  for node in pairs(owner.members) do
    is_allowed = is_allowed or not names_node(job.exc_nodes or "", node)
      and (not job.req_nodes or names_node(job.req_nodes, node))
  end
  local there = {partition = owner.partition, features = job.features}
  return is_allowed and (request.gpus == 0 or kinds_for(there, request.on_one_node)[1] ~= nil)
end

-- Whether the job should also wait in its owners' partition.
local function has_own_nodes(job, request, group)
  local owner, names = site.owners[group.name], partitions_of(job)
  if not owner or why_not(job, request, owner.partition) then return false end
  if not site.owners_preempt then return table.concat(names, ",") == owner.within end
  local has_them = false
  for _, name in ipairs(names) do has_them = has_them or is_in(owner.around, name) end
  return has_them and not is_in(names, owner.partition) and not job.reservation
    and suits(owner, job, request)
end

-- A job that names only its owners' partition may preempt at once. Any other has to be moved there
-- first, which the head does, because the right to preempt would hold in all of its partitions.
local function claims_own_nodes(job, group)
  local owner = site.owners[group.name]
  return site.owners_preempt and owner and job.partition == owner.partition
end

local function warn_of_owners(job, request, group)
  local told = {[group.name] = true}
  for _, name in ipairs(partitions_of(job)) do
    for _, lender in ipairs(site.partitions[name] and site.partitions[name].lenders or {}) do
      local owner = site.owners[lender]
      if not told[lender] and suits(owner, job, request) then
        told[lender] = true
        slurm.log_user("%s", ("This job may land on %s, which %s paid for. If they need the node, "
          .. "it %s. To keep off, add --exclude='%s'."):format(
          owner.nodes, lender, fate_of(job), owner.nodes))
      end
    end
  end
end
