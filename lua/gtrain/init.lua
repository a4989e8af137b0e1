local activations = require "gtrain.layers.activations"
local attention = require "gtrain.layers.attention"
local batch_norm = require "gtrain.layers.batch_norm"
local core = require "gtrain.core"
local dense = require "gtrain.layers.dense"
local dropout = require "gtrain.layers.dropout"
local embedding = require "gtrain.layers.embedding"
local graph = require "gtrain.graph"
local image = require "gtrain.layers.image"
local layers = require "gtrain.layers"
local lists = require "gtrain.list"
local lookups = require "gtrain.lookup"
local losses = require "gtrain.loss"
local network = require "gtrain.layers.network"
local normalize = require "gtrain.layers.normalize"
local optimizers = require "gtrain.optim"
local minimize = require "gtrain.minimize"
local population = require "gtrain.population"
local patterns = require "gtrain.layers.patterns"
local recurrent = require "gtrain.layers.recurrent"
local repeats = require "gtrain.repeat"
local scalar = require "gtrain.scalar"

require "gtrain.list_methods"

---Training on a sparse graph of scalar nodes.
---@class gtrain
local gt = {}

---The release, as "major.minor.patch".
---@type string
gt.version = core.version

---Fixes all randomness, `math.random` included. The seed is 0 at the start.
---@param seed integer
function gt.seed(seed)
  core.seed(seed)
  math.randomseed(seed)
end

---Seconds on a steady clock, for timing.
---@return number
function gt.clock() return core.clock() end

---The names of the usable devices, such as "cpu", "cuda:0" and "opencl:0".
---@return string[]
function gt.devices() return core.devices() end

---Gets or sets the default device. Naming a missing one raises and says why.
---@param name? string
---@return string name
function gt.device(name) return core.device(name) end

---Which of the processes of `mpirun gtrain --mpi` this is, from 0 as in MPI. Without `--mpi` it is 0.
---@return integer
function gt.rank() return core.rank() end

---How many processes share each batch under `--mpi`. Without it, 1.
---@return integer
function gt.world_size() return core.world_size() end

---Prints what a name, a function or the type of a value does. Other text is searched for.
---@param subject? any Without one, all names are listed.
function gt.help(subject) require("gtrain.help").show(subject) end

---Draws curves, in the terminal or to an SVG file. A value that is not finite leaves a gap.
---@param data gtrain.PlotData
---@param options? gtrain.PlotOptions
function gt.plot(data, options) require "gtrain.plot"(data, options) end

---@class gtrain.DeviceInfo
---@field name string
---@field description string The maker's name for it.
---@field memory integer In bytes.
---@field kernels_built integer Kernel modules compiled or read from the cache so far.
---@field chunks_streamed integer Chunks of data that have been streamed to it so far.
---@field last_schedule? string Of a GPU: the schedule that its last run took.

---Describes a device, or the default one.
---@param name? string
---@return gtrain.DeviceInfo
function gt.device_info(name) return core.device_info(name) end

---Compiles a kernel from CUDA C or OpenCL C. A compile error raises with the compiler's log.
---@param options gtrain.KernelOptions
---@return gtrain.kernel
function gt.kernel(options) return core.kernel(options) end

---A tensor from a nested table of numbers, or a copy of a tensor, by default with its dtype and device.
---@param values gtrain.TensorLike
---@param options? gtrain.TensorOptions
---@return gtrain.tensor
function gt.tensor(values, options) return core.tensor(values, options) end

---A tensor of zeros.
---@param shape gtrain.Shape
---@param options? gtrain.TensorOptions
---@return gtrain.tensor
function gt.zeros(shape, options) return core.zeros(shape, options) end

---A tensor of ones.
---@param shape gtrain.Shape
---@param options? gtrain.TensorOptions
---@return gtrain.tensor
function gt.ones(shape, options) return core.ones(shape, options) end

---A tensor of values drawn uniformly from [0, 1).
---@param shape gtrain.Shape
---@param options? gtrain.TensorOptions
---@return gtrain.tensor
function gt.rand(shape, options) return core.rand(shape, options) end

---A tensor of values drawn from the normal distribution with mean 0 and variance 1.
---@param shape gtrain.Shape
---@param options? gtrain.TensorOptions
---@return gtrain.tensor
function gt.randn(shape, options) return core.randn(shape, options) end

---An int32 tensor of whole numbers drawn uniformly from `min` to `max`, both included.
---@param min integer
---@param max integer
---@param shape gtrain.Shape
---@param options? gtrain.TensorOptions
---@return gtrain.tensor
function gt.randint(min, max, shape, options) return core.randint(min, max, shape, options) end

---An int32 vector of the numbers 1 to `n` in random order.
---@param n integer
---@param options? gtrain.TensorOptions
---@return gtrain.tensor
function gt.randperm(n, options) return core.randperm(n, options) end

---A vector of the values of Lua's `for i = from, to, step`, so `to` is included. `gt.arange(n)` is 1 to `n`.
---It is int32 if all three are Lua integers.
---@param from number
---@param to number
---@param step? number 1 by default.
---@param options? gtrain.TensorOptions
---@return gtrain.tensor
---@overload fun(n: number, options?: gtrain.TensorOptions): gtrain.tensor
---@overload fun(from: number, to: number, options: gtrain.TensorOptions): gtrain.tensor
function gt.arange(from, to, step, options) return core.arange(from, to, step, options) end

---A vector of `count` evenly spaced values, both ends included.
---@param from number
---@param to number
---@param count integer
---@param options? gtrain.TensorOptions
---@return gtrain.tensor
function gt.linspace(from, to, count, options) return core.linspace(from, to, count, options) end

---Joins tensors along a dimension. The result is int32 only if all of them are. Lists of nodes give a list.
---@param list (gtrain.TensorLike|gtrain.Nodes)[]
---@param dim? gtrain.Dim 1 (rows) by default.
---@return any joined A tensor or a list.
function gt.cat(list, dim) return (lists.has_nodes(list) and lists.cat or core.cat)(list, dim) end

---Joins tensors of one shape along a new dimension. The result is int32 only if all of them are. Lists of nodes give a
---list.
---@param list (gtrain.TensorLike|gtrain.Nodes)[]
---@param dim? gtrain.Dim Where the new dimension goes; 1 by default.
---@return any joined A tensor or a list.
function gt.stack(list, dim) return (lists.has_nodes(list) and lists.stack or core.stack)(list, dim) end

---A tensor with the elements of `a` where the condition is not 0, and those of `b` elsewhere. It is int32 only if both
---are int32 tensors or Lua integers.
---@param condition gtrain.TensorLike A mask, such as `t:gt(0)`.
---@param a gtrain.TensorLike|number
---@param b gtrain.TensorLike|number
---@return gtrain.tensor
function gt.where(condition, a, b) return core.where(condition, a, b) end

---The code of each op in `op_type`: const is 0, multiply 1 and add 2. The codes never change.
---@type table<string, integer>
gt.ops = core.ops

gt.graph = graph.new
gt.sequential = graph.sequential
gt.from_matrices = graph.from_matrices
gt.conn = graph.conn

gt.sum = scalar.sum
gt.mean = scalar.mean
gt.logsumexp = scalar.logsumexp
gt.dot = scalar.dot
gt.max = scalar.max
gt.min = scalar.min
gt.less = scalar.less
gt.select = scalar.select
gt.grad = scalar.grad

gt.list = lists.new
gt.map = repeats.map
gt.scan = repeats.scan
gt.lookup = lookups.lookup
gt.batch_mean = scalar.batch_mean
gt.assign = scalar.assign

gt.layer = layers.custom
gt.DenseMat = dense.DenseMat
gt.SparseMat = dense.SparseMat
gt.erk = patterns.erk
gt.Network = network.Network
gt.Conv2d = image.Conv2d
gt.MaxPool2d = image.MaxPool2d
gt.AvgPool2d = image.AvgPool2d
gt.LSTM = recurrent.LSTM
gt.GRU = recurrent.GRU
gt.SelfAttention = attention.SelfAttention
gt.BatchNorm = batch_norm.BatchNorm
gt.Embedding = embedding.Embedding
gt.Activation = activations.Activation
gt.LayerNorm = normalize.LayerNorm
gt.Dropout = dropout.Dropout
gt.Softmax = normalize.Softmax
gt.Standardize = normalize.Standardize
gt.Rescale = normalize.Rescale

---@type gtrain.Losses
gt.loss = losses.makers
gt.compute_loss = losses.compute

---@type gtrain.Optimizers
gt.optim = optimizers.makers

gt.fit_all = population.fit_all
gt.minimize_all = minimize.all
gt.predict_all = population.predict_all
gt.evaluate_all = population.evaluate_all

gt.data = require "gtrain.data"

---Reads a tensor from `.npy`, IDX, Matrix Market or a `.csv` of numbers, or a table of tensors from `.safetensors` or
---`.npz`. All but the last may be gzipped. Floats of any width become float32, and integers and booleans int32, unless
---`dtype` is given.
---@param path string
---@param options? table `dtype`, "float32" or "float64". For a `.csv` also `decimal`, and those of `gt.data.rows`.
---@return any value
---@return table<string, string>? metadata Of a `.safetensors` file.
function gt.read(path, options) return require("gtrain.data.files").read(path, options) end

---Writes, by extension: a tensor to `.npy`; a table of tensors to `.safetensors`; a tensor or rows of strings and
---numbers to `.csv` or `.tsv`. A further `.gz` compresses. On any failure the previous file stays whole.
---
---A tensor keeps every bit, whereas a Lua table is written as float32. In CSV, text that a spreadsheet would run as a
---formula gets a leading apostrophe, which gtrain's readers remove.
---@param path string|file* An open file, such as `io.stdout`, gets CSV.
---@param value gtrain.TensorLike
---@param options? { header?: string[], metadata?: table<string, string> }
function gt.write(path, value, options) require("gtrain.data.files").write(path, value, options) end

---Reads a graph that `g:save` or a checkpoint wrote. It runs no code from the file, and refuses one that is cut short,
---altered or of a newer format.
---@param path string
---@param options? gtrain.GraphOptions
---@return gtrain.graph
function gt.load(path, options) return require("gtrain.model_file").load(path, options) end

return gt
