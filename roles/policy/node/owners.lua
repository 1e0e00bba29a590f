-- Sends owners' jobs to the nodes that they paid for, and warns everybody else of them.

local function fate_of(job)
  return ("gets a signal and %d s, and %s"):format(
    site.grace, job.script and job.requeue ~= 0 and "is requeued" or "is cancelled")
end

-- Whether some of a group's own nodes are of the kind that the job asks for.
local function suits(owner, job, request)
  local named = job.req_nodes and job.req_nodes:gsub("%[(%d+).-%]", "%1"):match("^[^,]+")
  if named and not owner.members[named] or job.exc_nodes == owner.nodes then return false end
  local there = {partition = owner.partition, features = job.features}
  return request.gpus == 0 or kinds_for(there, request.on_one_node)[1] ~= nil
end

-- Whether the job should also wait in its owners' partition.
local function has_own_nodes(job, request, group)
  local owner = site.owners[group.name]
  return owner and table.concat(partitions_of(job), ",") == owner.within
    and not why_not(job, request, owner.partition)
    and (not site.owners_preempt or suits(owner, job, request))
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
