-- A sound call of each public function, for misuse.lua to spoil. Each entry takes a new set of things to work on and
-- gives the arguments. A function without an entry is tried with its object and nothing else.
local gt = require "gtrain"
local spoilers = require "spec.faults.spoilers"

local function x() return { { 0.5, -1 }, { 1, 0.25 } } end

local function y() return { 1, 2 } end

local function data() return { x = x(), y = y() } end

local function placed() return { device = gt.device(), dtype = "float32" } end

local function running() return { device = gt.device(), engine = "lifted", precision = "f32", schedule = "auto" } end

local function squared(y_true, y_pred) return (y_pred[1] - y_true[1]) ^ 2 end

local function half() return 0.5 end

local function same(nodes) return nodes end

local function tanh(node) return node:tanh() end

local function with(options, more)
  for name, value in pairs(more) do options[name] = value end
  return options
end

local function optimizer(more) return with({ lr = 0.1, weight_decay = 0.1, clip_norm = 1, schedule = half }, more) end

local function dense(more)
  return with({ units = 2, input_dim = 2, initializer = half, activation = tanh, bias = true, name = "a" }, more)
end

local function layout(more)
  return with({ separator = ",", header = true, header_rows = 1, skip = 0, max_rows = 9, pad = true,
    encoding = "UTF-8", quiet = true }, more)
end

local function gain(self, inputs)
  local w = self:param("w", { 1, 2 }, half)
  self:record_units(inputs)
  return { gt.dot(w[1], inputs) }
end

local function shape_and_place() return { 2, 2 }, placed() end

local function two_nodes(s) return s.input, s.weight end

local function matrix(s) return gt.list({ s.input, s.weight, 1, s.output }, { 2, 2 }) end

local function two_tensors(s) return s.tensor, s.tensor:clone() end

local function without_weight(s)
  s.graph:prune(s.layer:node("weights", 1, 2))
  return s.layer
end

local function network()
  local layer = gt.Network { edges = { { "a", "b" } }, inputs = { "a" }, outputs = { "b" }, steps = 2 }
  return gt.sequential({ layer }):layer(1)
end

local function own_weights(s) return s.layer, "weights" end

local function rows_and_loss(s) return s.graph, x(), y(), "cross_entropy" end

return {
  ["gt.seed"] = function() return 1 end,
  ["gt.kernel"] = spoilers.kernel_options() and spoilers.kernel_options,
  ["gt.help"] = function() return "gt.seed" end,
  ["gt.plot"] = {
    function()
      return { a = { x = y(), y = y() } }, { title = "t", x_label = "x", log = true, width = 40, height = 8 }
    end,
    function()
      return { { epoch = 1, loss = 2 } },
        { path = "plot.svg", fields = { "loss" }, y_label = "y", width = 400, height = 300 }
    end,
  },
  ["gt.tensor"] = { function() return x(), placed() end, function(s) return s.tensor, placed() end },
  ["gt.zeros"] = shape_and_place,
  ["gt.ones"] = shape_and_place,
  ["gt.rand"] = shape_and_place,
  ["gt.randn"] = shape_and_place,
  ["gt.linspace"] = function() return 0, 1, 3, placed() end,
  ["gt.cat"] = {
    function(s) return { s.tensor, x() }, 2 end,
    function(s) return { matrix(s), { { s.input, 1 } } }, 1 end,
  },
  ["gt.stack"] = function(s) return { s.tensor, x() }, 3 end,
  ["gt.where"] = function(s) return s.tensor:gt(0), x(), 1 end,
  ["gt.arange"] = function() return 0, 1, 0.5, placed() end,
  ["gt.randint"] = function() return 1, 6, shape_and_place() end,
  ["gt.randperm"] = function() return 3, placed() end,
  ["gt.graph"] = running,
  ["gt.sequential"] = {
    function() return with({ input_dim = 2, gt.DenseMat { units = 2 }, same }, running()) end,
    function() return { input_shape = { 1, 2, 1 }, gt.Softmax() } end,
  },
  ["gt.from_matrices"] = {
    function(s) return s.graph:matrices(), running() end,
    function()
      return { conn = { { 0, 0, 1 }, { 0, 0, 1 }, { 0, 0, 0 } }, op_type = { 0, 0, 1 }, param_index = { -1, 1, -1 },
        param_values = { 2 }, input_ids = { 1 }, output_ids = { 3 } }
    end,
  },
  ["gt.conn"] = function() return 3, { { 1, 3 }, { 2, 3 } } end,
  ["gt.erk"] = function() return { { 2, 3 }, { 3, 1 } }, 0.5 end,
  ["gt.sum"] = { function(s) return { s.input, s.weight } end, function(s) return matrix(s), 2 end },
  ["gt.dot"] = function(s) return { s.input, 2 }, { s.weight, s.output } end,
  ["gt.max"] = { two_nodes, function(s) return { s.input, 1 } end },
  ["gt.min"] = two_nodes,
  ["gt.less"] = { two_nodes, function(s) return matrix(s), 1 end },
  ["gt.select"] = {
    function(s) return s.input, s.weight, 1 end,
    function(s) return s.input, matrix(s), matrix(s) end,
  },
  ["gt.grad"] = function(s) return s.output, { s.input, s.weight } end,
  ["gt.list"] = function(s) return { { s.input, 1 }, { 2, s.weight } }, { 4, -1 } end,
  ["gt.map"] = {
    function(s) return same, matrix(s), { s.input, 1 } end,
    function(s) return s.layer, matrix(s) end,
  },
  ["gt.scan"] = {
    function(s) return function(state, item) return state, item end, { s.input, 0 }, matrix(s) end,
    function(s) return same, s.input, 2 end,
  },
  ["gt.layer"] = function() return { name = "a", call = gain } end,
  ["gt.DenseMat"] = { function() return dense {} end, function() return { units = 2, initializer = "he" } end },
  ["gt.SparseMat"] = {
    function() return dense { fan_in = 1 } end,
    function() return { units = 2, density = 0.5 } end,
    function() return { units = 2, mask = { { 1, 0 }, { 1, 1 } } } end,
    function() return { units = 2, edges = { { 1, 2 } } } end,
  },
  ["gt.Network"] = {
    function()
      return { edges = { { "a", "c", 1 }, { "b", "c" } }, inputs = { "a", "b" }, outputs = { "c" }, activation = tanh,
        neurons = { "a", "b", "c" }, steps = 2, initializer = half, bias = true }
    end,
    function()
      return { edges = { { 1, 3 }, { 2, 3 } }, inputs = y(), outputs = { 3 }, activation = { [3] = "relu" } }
    end,
  },
  ["gt.Conv2d"] = function()
    return { filters = 2, size = { 2, 1 }, stride = 1, padding = 1, activation = tanh, initializer = half, bias = true }
  end,
  ["gt.MaxPool2d"] = function() return { size = 2, stride = { 1, 1 }, padding = 1 } end,
  ["gt.AvgPool2d"] = function() return { size = { 2, 1 }, stride = 1 } end,
  ["gt.LSTM"] = function() return { units = 2, bias = true } end,
  ["gt.GRU"] = function() return { units = 2, name = "a" } end,
  ["gt.SelfAttention"] = function() return { heads = 1, causal = true, bias = true, dropout = 0.5 } end,
  ["gt.Activation"] = function() return tanh, { name = "a" } end,
  ["gt.LayerNorm"] = function() return { eps = 0.1, bias = false, name = "a" } end,
  ["gt.Dropout"] = function() return { rate = 0.5 } end,
  ["gt.Softmax"] = function() return { name = "a" } end,
  ["gt.Standardize"] = function() return data(), { name = "a" } end,
  ["gt.Rescale"] = function() return { y = x() }, { name = "a" } end,
  ["gt.compute_loss"] = {
    function() return y(), x(), "cross_entropy" end,
    function(s) return { 1, 0 }, s.graph:outputs(), "mse" end,
    function() return x(), x(), gt.loss.custom(squared) end,
  },
  ["gt.read"] = function(s) return s.numbers, layout { decimal = ".", header = true } end,
  ["gt.write"] = {
    function() return "out.csv", { { 1, "a" } }, { header = { "n", "s" } } end,
    function(s) return "out.npy", s.tensor end,
    function(s) return "out.safetensors", { w = s.tensor }, { metadata = { key = "value" } } end,
  },
  ["gt.load"] = function(s) return s.model_file, running() end,

  ["gt.loss.huber"] = function() return { delta = 1 } end,
  ["gt.loss.cross_entropy"] = function() return { class_weights = y(), label_smoothing = 0.1, ignore = 1 } end,
  ["gt.loss.bce_with_logits"] = function() return { pos_weight = y() } end,
  ["gt.loss.custom"] = function() return squared end,
  ["gt.optim.sgd"] = function() return optimizer { momentum = 0.5, nesterov = true } end,
  ["gt.optim.adam"] = function() return optimizer { betas = { 0.5, 0.5 }, eps = 0.1 } end,
  ["gt.optim.adamw"] = function(s)
    return {
      betas = { 0.5, 0.5 }, schedule = "cosine", total_steps = 4, warmup = 1, min_factor = 0.5,
      params = { s.layer, s.weight }, groups = { { params = s.weight, lr = 1, weight_decay = 0, min = -1, max = 1 } },
    }
  end,
  ["gt.optim.rmsprop"] = function() return optimizer { alpha = 0.5, eps = 0.1 } end,
  ["gt.data.csv"] = {
    function(s)
      return s.numbers, layout { target = { "b" }, drop = 3, categorical = "a", classify = true, decimal = ".",
        missing = "mean", na = { "-" }, units = { "kg" } }
    end,
    function(s) return s.numbers, { like = { encoding = gt.data.csv(s.numbers, { target = 2 }).encoding } } end,
  },
  ["gt.data.rows"] = function(s) return s.numbers, layout {} end,
  ["gt.data.split"] = function() return with(data(), { classes = y() }), 0.5, { shuffle = true } end,

  ["conn:get"] = function(s) return s.conn, 1, 2 end,
  ["conn:format"] = function(s) return s.conn, 2 end,

  ["graph:prune"] = {
    function(s) return s.graph, { s.weight } end,
    function(s) return s.graph, { fraction = 0.5, layers = { s.layer } } end,
    function(s) return s.graph, { count = 1, scores = function(layer) return gt.ones(#layer:edges()) end } end,
  },
  ["graph:freeze"] = function(s) return s.graph, { s.weight, s.layer } end,
  ["graph:unfreeze"] = function(s) return s.graph, s.layer end,
  ["graph:tie"] = function(s) return s.graph, { { s.weight, s.layer:node("bias", 1) } } end,
  ["graph:replace"] = function(s) return s.graph, s.weight, s.input end,
  ["graph:connect"] = {
    function(s) return s.graph, s.input, s.output, 1 end,
    function(s) return s.graph, { { s.input, s.output, 1 } } end,
  },
  ["graph:save"] = function(s) return s.graph, "out.gtrain" end,
  ["graph:export"] = {
    function(s) return s.graph, "out.dot", { x = y(), y = 1, loss = "cross_entropy", by = "nodes" } end,
    function(s) return s.graph, "out.onnx" end,
  },
  ["graph:configure"] = function(s) return s.graph, running() end,
  ["graph:clone"] = function(s) return s.graph, running() end,
  ["graph:input"] = function(s) return s.graph, { 1, 2 } end,
  ["graph:range"] = function(s) return s.graph, 2 end,
  ["graph:param"] = function(s) return s.graph, 1, "a" end,
  ["graph:const"] = function(s) return s.graph, 1 end,
  ["graph:output"] = function(s) return s.graph, { s.output, 1 } end,
  ["graph:node"] = function(s) return s.graph, 1 end,
  ["graph:layer"] = function(s) return s.graph, 1 end,
  ["graph:predict"] = function(s) return s.graph, x() end,
  ["graph:backward"] = rows_and_loss,
  ["graph:trace"] = rows_and_loss,
  ["graph:step"] = function(s) return s.graph, s.tensor, x(), { loss = "mse", optimizer = gt.optim.sgd() } end,
  ["graph:fit"] = function(s)
    return s.graph, { x = s.tensor, y = y(), encoding = {} }, {
      loss = "cross_entropy", optimizer = gt.optim.adam(), epochs = 3, batch_size = 1, shuffle = true,
      validation = data(), patience = 2, on_epoch = function(record) return record.epoch ~= 2 end, progress = false,
      checkpoint = "out.gtrain", resume = false, log = "log.csv",
      metrics = { "f1", own = half }, monitor = "f1", mode = "max", on_step = half, every = 2,
      rewire = { method = "rigl", layers = { s.layer }, every = 2, fraction = 0.5, stop = 1 },
    }
  end,
  ["graph:minimize"] = {
    function(s) return s.graph, { x = s.tensor, y = x() }, { iterations = 2, tolerance = 0.1, progress = false } end,
    function(s)
      return s.graph, data, {
        loss = "cross_entropy", method = "lbfgs", params = { s.layer }, iterations = 2, on_step = half, every = 1,
      }
    end,
    function(s) return s.graph, data(), { residuals = function(_, p) return p end, iterations = 1 } end,
  },
  ["graph:evaluate"] = function(s) return s.graph, data(), "cross_entropy", { metrics = { "f1", own = half } } end,
  ["graph:set_params"] = function(s) return s.graph, s.graph:get_params() end,
  ["graph:view"] = function(s) return s.graph, { inputs = s.graph:inputs(), outputs = s.output } end,

  ["view:predict"] = function(s) return s.view, x() end,
  ["view:backward"] = function(s) return s.view, x(), y(), "cross_entropy" end,
  ["view:step"] = function(s) return s.view, x(), x(), { loss = "mse", optimizer = gt.optim.sgd() } end,
  ["view:evaluate"] = function(s) return s.view, { x = x(), y = y(), weights = y() }, "cross_entropy" end,
  ["view:minimize"] = function(s) return s.view, { { x = x(), y = x(), weights = y() } }, { iterations = 1 } end,
  ["view:export"] = function(s) return s.view, "out.onnx" end,
  ["view:fit"] = function(s)
    local term = { x = x(), y = x(), weights = y(), loss = "mse", weight = 2, view = s.view, name = "a" }
    return s.view, { term, data() }, { loss = "cross_entropy", validation = { data() }, progress = false }
  end,

  ["layer:params"] = own_weights,
  ["layer:build"] = function() return gt.DenseMat { units = 2 }, 2 end,
  ["layer:generate_sparse_matrix_block"] = function() return gt.DenseMat { units = 2 }, y(), 2 end,
  ["layer:grow"] = {
    function(s) return s.layer, 1 end,
    function(s) return without_weight(s), { edges = { { 1, 2 } } } end,
    function(s) return without_weight(s), { count = 1, x = x(), y = y(), loss = "cross_entropy" } end,
    function() return network(), { edges = { { "b", "b" } } } end,
  },
  ["layer:prune_units"] = { function(s) return s.layer, { 1 } end, function() return network(), { "b" } end },
  ["layer:neurons"] = network,
  ["layer:param"] = {
    function(s) return s.layer, "extra", { 1, 2 }, half end,
    function(s) return s.layer, "extra", 2, y() end,
  },
  ["layer:record_units"] = function(s) return s.layer, { s.output }, { s.input } end,
  ["layer:get"] = { own_weights, function(s) return s.layer, "weights", { sparse = true } end },
  ["layer:grad"] = own_weights,
  ["layer:mask"] = own_weights,
  ["layer:set"] = function(s) return s.layer, "weights", x() end,
  ["layer:node"] = function(s) return s.layer, "weights", 1, 2 end,
  ["layer:unit"] = function(s) return s.layer, 1 end,

  ["list:slice"] = function(s) return s.list, 1, 2 end,
  ["list:at"] = function(s) return s.list, 1 end,
  ["list:reshape"] = function(s) return s.list, { 1, -1 } end,
  ["list __mul"] = { function(s) return s.list, matrix(s) end, function(s) return s.list, s.weight end },

  ["node:set"] = function(s) return s.weight, 1 end,

  ["tensor:to"] = function(s) return s.tensor, "cpu" end,
  ["tensor:get"] = function(s) return s.tensor, 1, 2 end,
  ["tensor:set"] = function(s) return s.tensor, 1, 2, 3 end,
  ["tensor:reshape"] = function(s) return s.tensor, { 4, -1 } end,
  ["tensor:rows"] = { function(s) return s.tensor, 1, 2 end, function(s) return s.tensor, y() end },
  ["tensor:columns"] = { function(s) return s.tensor, 1, 2 end, function(s) return s.tensor, y() end },
  ["tensor:matmul"] = two_tensors,
  ["tensor:map"] = function(s) return s.tensor, half end,
  ["tensor:expand"] = function(s) return s.tensor, { 2, -1, 2 } end,
  ["tensor:clamp"] = function(s) return s.tensor, 0, x() end,
  ["tensor:lt"] = two_tensors,
  ["tensor:max"] = function(s) return s.tensor, 1, { keepdim = true } end,
  ["tensor:std"] = function(s) return s.tensor, -1, { correction = 0 } end,
  ["tensor:sort"] = function(s) return s.tensor, 1, { descending = true } end,
  ["tensor:topk"] = function(s) return s.tensor, 1, 2, { largest = false } end,
  ["tensor:allclose"] = function(s) return s.tensor, x(), { rtol = 0.1, atol = 0.1 } end,

  ["node __add"] = two_nodes,
  ["node __pow"] = two_nodes,
  ["node __eq"] = two_nodes,
  ["tensor __add"] = two_tensors,
  ["tensor __div"] = function(s) return s.tensor, x() end,
  ["tensor __pow"] = function(s) return s.tensor:gt(0), 2 end,
  ["tensor __mod"] = function(s) return s.tensor:gt(0), 2 end,
  ["tensor __index"] = function(s) return s.tensor, 1 end,
  ["tensor __newindex"] = function(s) return s.tensor, 1, y() end,
  ["layer __call"] = {
    function(s) return s.layer, { s.input, 1, shape = { 1, 2, 1 } } end,
    function(s) return gt.MaxPool2d { size = 1 }, { s.input, 1, shape = { 1, 2, 1 } } end,
    function(s) return gt.LSTM { units = 2 }, matrix(s), matrix(s) end,
    function(s) return gt.SelfAttention { heads = 2 }, matrix(s) end,
    function(s)
      local options = { edges = { { 1, 3 }, { 2, 3 } }, inputs = y(), outputs = { 3 }, steps = 2, update = half }
      return gt.Network(options), matrix(s), { [3] = s.input }
    end,
    function(s) return gt.LayerNorm(), { s.input, 1, shape = { 2 } } end,
  },
  ["kernel __call"] = spoilers.kernel_options() and function(s) return s.kernel, 4, s.tensor, 1, 0.5 end,
  ["loss __call"] = function(s) return s.loss, x(), x() end,
  ["optimizer __newindex"] = function(s) return s.optimizer, "lr", 1 end,
}
