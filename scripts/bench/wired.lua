-- Models whose wiring is not uniform. peer/workloads.py and peer/torch_models.py have their counterparts.
local gt = require "gtrain"
local timing = require "timing"
local workloads = require "workloads"

local wired = {}

wired.NAMES = { "pruned", "power-law", "connectome", "convnet", "pinn" }

---By name, a function that gives microseconds a step. Its options are those of workloads.measure.
wired.measure = {}

-- Trained first, since what pruning leaves of a trained model is far from even.
function wired.measure.pruned(options)
  local train = gt.data.fashion_mnist()
  local g <close> = workloads.build(workloads.define "fashion", options)
  local optimizer = gt.optim.adam { schedule = "cosine" }
  g:fit(train, { loss = "cross_entropy", epochs = 15, batch_size = 128, optimizer = optimizer, progress = false })
  g:prune { fraction = 0.9 }
  return timing.step(workloads.prune(g, options), train, { loss = "cross_entropy", batch_size = 128 })
end

-- Zipf's law over a scrambled rank: from 16 to 2,048 sources, about as many in all as "sparse" has.
local function power_law(unit) return math.min(2048, 12 + 16384 // ((unit - 1) * 2671 % 4096 + 1)) end

wired.measure["power-law"] = function(options)
  return workloads.measure(workloads.define("sparse", { fan_in = power_law }), options)
end

local function connectome_path()
  for _, root in ipairs { os.getenv "GTRAIN_SHARED" or "../shared", "../shared" } do
    local path = root .. "/data/celegans.csv"
    local file <close> = io.open(path)
    if file then return path end
  end
  error("celegans.csv is in neither $GTRAIN_SHARED/data nor ../shared/data", 0)
end

-- The cells that mostly send come first, and those that mostly receive last.
local function read_connectome()
  local edges, names, lead = {}, {}, {}
  for i, row in ipairs((gt.data.rows(connectome_path()))) do
    edges[i] = { row[1], row[2] }
    for _, name in ipairs(edges[i]) do
      if not lead[name] then names[#names + 1], lead[name] = name, 0 end
    end
    lead[row[1]] = lead[row[1]] + 1
    lead[row[2]] = lead[row[2]] - 1
  end
  table.sort(names, function(a, b) return lead[a] > lead[b] or lead[a] == lead[b] and a < b end)
  return edges, names
end

local function time_classifier(g, batch, batches)
  local data = workloads.data({
    widths = { #g:inputs(), #g:outputs() }, rows = batch * batches, loss = "cross_entropy",
  }, gt.device())
  return timing.step(g, data, { loss = "cross_entropy", batch_size = batch })
end

function wired.measure.connectome(options)
  local edges, names = read_connectome()
  local choices, activation = 4, {}
  for i = choices + 1, #names - choices do activation[names[i]] = "tanh" end
  local g <close> = gt.sequential {
    schedule = options.schedule,
    gt.Network {
      edges = edges, activation = activation, steps = 8, initializer = "xavier",
      inputs = { table.unpack(names, 1, choices) }, outputs = { table.unpack(names, #names - choices + 1) },
    },
  }
  return time_classifier(workloads.prune(g, options), 64, 128)
end

function wired.measure.convnet(options)
  local g <close> = gt.sequential {
    schedule = options.schedule,
    input_shape = { 1, 28, 28 },
    gt.Conv2d { filters = 16, size = 3, padding = 1, activation = "relu" },
    gt.MaxPool2d { size = 2 },
    gt.Conv2d { filters = 32, size = 3, padding = 1, activation = "relu" },
    gt.MaxPool2d { size = 2 },
    gt.DenseMat { units = 128, activation = "relu" },
    gt.DenseMat { units = 10 },
  }
  return time_classifier(workloads.prune(g, options), 128, 32)
end

function wired.measure.pinn(options)
  local layers = {
    gt.DenseMat { units = 32, activation = "tanh", initializer = "xavier" },
    gt.DenseMat { units = 32, activation = "tanh", initializer = "xavier" },
    gt.DenseMat { units = 1, initializer = "xavier" },
  }
  local function u(x) return layers[3](layers[2](layers[1] { x - math.pi / 2 }))[1] end
  local g <close> = gt.graph { schedule = options.schedule }
  local x = g:input(1)[1]
  local solution = u(x)
  local loss = (gt.grad(gt.grad(solution, x), x) + x:sin()) ^ 2 + u(g:const(0)) ^ 2 + u(g:const(math.pi)) ^ 2
  return timing.step(workloads.prune(g:output(solution), options), { x = gt.linspace(0, math.pi, 64 * 256) }, {
    loss = gt.loss.custom(function() return loss end), batch_size = 64,
  })
end

return wired
