-- Layers that slide a window over an image: a flat list of nodes with the shape { channels, height, width }.
local activations = require "gtrain.layers.activations"
local check = require "gtrain.check"
local core = require "gtrain.core"
local initializers = require "gtrain.layers.initializers"
local layers = require "gtrain.layers"
local nodes = require "gtrain.layers.nodes"
local scalar = require "gtrain.scalar"

local image = {}

local ITEMS_A_HANDLE = 4 -- in memory, for a list of handles that exist already

---One number for both directions, or `{ down, across }`.
---@alias gtrain.Extent integer|integer[]

local function check_extent(value, what, least)
  if type(value) ~= "table" then value = { value, value } end
  if #value > 2 then check.fail("%s must be a number or a list of two, got a list of %d", what, #value) end
  return { check.integer(value[1], what, least), check.integer(value[2], what, least) }
end

local function shape_of(x, what)
  if type(x.shape) ~= "table" or #x.shape ~= 3 then
    check.fail("%s: the inputs need the shape { channels, height, width }, got %s; use input_shape, or set the "
      .. "list's shape field", what, type(x.shape) == "table" and table.concat(x.shape, " x ") or "none")
  end
  local shape, count = layers.check_shape(x.shape, what .. ": the inputs' shape")
  if count ~= #x then
    check.fail("%s: the shape %s needs %d inputs, got %d", what, table.concat(shape, " x "), count, #x)
  end
  return table.unpack(shape)
end

-- How many places the window takes, down and across.
local function count_places(window, height, width, what)
  local counts = {}
  for axis, extent in ipairs { height, width } do
    counts[axis] = (extent + 2 * window.padding[axis] - window.size[axis]) // window.stride[axis] + 1
    if counts[axis] < 1 then
      check.fail("%s: a window of %d x %d does not fit an image of %d x %d with padding %d x %d", what,
        window.size[1], window.size[2], height, width, window.padding[1], window.padding[2])
    end
  end
  return counts[1], counts[2]
end

-- How many cells list_places gives in all. In floats, since a hopeless window must not wrap around.
local function count_cells(window, height, width, rows, columns)
  local function along(axis, extent, places)
    local count, stride = 0.0, window.stride[axis]
    for pixel = 1.0, extent do
      local offset = pixel + window.padding[axis] - 1
      local first, last = (offset - window.size[axis]) // stride + 1, offset // stride
      count = count + math.max(0, math.min(last, places - 1) - math.max(first, 0) + 1)
    end
    return count
  end
  return along(1, height, rows) * along(2, width, columns)
end

-- For each place of the window, row by row, its cells { i, j } that lie on the image, each with its pixel in a channel.
local function list_places(window, height, width, rows, columns)
  local places = {}
  for place = 0, rows * columns - 1 do
    local top = place // columns * window.stride[1] - window.padding[1]
    local left = place % columns * window.stride[2] - window.padding[2]
    local cells = {}
    for i = math.max(1, 1 - top), math.min(window.size[1], height - top) do
      for j = math.max(1, 1 - left), math.min(window.size[2], width - left) do
        cells[#cells + 1] = { i = i, j = j, pixel = (top + i - 1) * width + left + j }
      end
    end
    places[place + 1] = cells
  end
  return places
end

-- For each cell of the window in turn, the pixel that it reads at each place; 0 for the padding.
local function list_pixels(size, places)
  local pixels, count = {}, #places
  for i = 1, size[1] * size[2] * count do pixels[i] = 0 end
  for place, cells in ipairs(places) do
    for _, cell in ipairs(cells) do pixels[((cell.i - 1) * size[2] + cell.j - 1) * count + place] = cell.pixel end
  end
  return pixels
end

local function check_padding(padding, size, stride, what)
  if type(padding) ~= "string" then return check_extent(padding == nil and 0 or padding, what .. ": padding", 0) end
  check.choice(padding, what .. ": padding", { same = true })
  if size[1] % 2 == 0 or size[2] % 2 == 0 or stride[1] > 1 or stride[2] > 1 then
    check.fail('%s: the padding "same" needs an odd size and a stride of 1', what)
  end
  return { size[1] // 2, size[2] // 2 }
end

local function check_window(options, default_stride, what)
  local size = check_extent(options.size, what .. ": size", 1)
  local stride = check_extent(options.stride == nil and default_stride or options.stride, what .. ": stride", 1)
  return { size = size, stride = stride, padding = check_padding(options.padding, size, stride, what) }
end

---@class gtrain.Conv2dOptions
---@field filters integer
---@field size gtrain.Extent
---@field stride? gtrain.Extent 1 by default.
---@field padding? gtrain.Extent|"same" Zeros on each side. None by default; "same" keeps the height and width.
---@field activation? gtrain.Activation None by default.
---@field initializer? gtrain.Initializer For the weights: "he" by default. The bias starts at 0.
---@field bias? boolean False leaves it out.
---@field name? string

---A convolution (as in PyTorch, the kernel is not flipped) of a list with the shape `{ channels, height, width }`.
---Its parameters are "weights" (filters x channels x size x size) and "bias" (filters).
---@param options gtrain.Conv2dOptions
---@return gtrain.layer
function image.Conv2d(options)
  local what = "gt.Conv2d"
  options = check.options(options, what,
    { "filters", "size", "stride", "padding", "activation", "initializer", "bias", "name" })
  local count, window = check.integer(options.filters, what .. ": filters"), check_window(options, 1, what)
  local activate = activations.resolve(options.activation, what)
  local initializer = initializers.check(options.initializer, what)
  local has_bias = check.optional(options.bias, what .. ": bias", "boolean") ~= false

  local function call(self, x)
    local g, channels, height, width = nodes.graph(self), shape_of(x, self:name())
    local rows, columns = count_places(window, height, width, self:name())
    local all_cells = count_cells(window, height, width, rows, columns)
    local sources = 1.0 * channels * window.size[1] * window.size[2] * rows * columns
    local stored = math.min(nodes.stored_for_dot(channels * window.size[1] * window.size[2]) * rows * columns,
      2 * all_cells * channels)
    core.reserve(g, self:name(), stored * count, 0,
      all_cells + 1.0 * count * rows * columns + sources / ITEMS_A_HANDLE)
    local filters = layers.param_block(self, "weights", { count, channels, table.unpack(window.size) }, initializer)
    local bias = has_bias and self:param("bias", count, 0) or {}
    for f = #bias + 1, count do bias[f] = 0 end
    x = nodes.map(self, x, function(node) return node end)
    local pixels = list_pixels(window.size, list_places(window, height, width, rows, columns))
    -- Padding and absent weights get no term.
    local units, patches = core.convolve(g, filters, x, pixels, bias, channels, self:name())
    units.shape = { count, rows, columns }
    layers.record_call(core.state(self), units, patches)
    return nodes.map(self, units, function(unit) return activate(unit) end)
  end
  return layers.new { kind = "Conv2d", name = options.name, call = call }
end

-- `reduce` gets the values under each place of the window, channel by channel.
local function pool(layer, x, window, reduce)
  local channels, height, width = shape_of(x, layer:name())
  local rows, columns = count_places(window, height, width, layer:name())
  local all_cells = count_cells(window, height, width, rows, columns)
  core.reserve(nodes.graph(layer), layer:name(), (all_cells - 1.0 * rows * columns) * channels, 0, all_cells)
  local places, y = list_places(window, height, width, rows, columns), { shape = { channels, rows, columns } }
  for channel = 1, channels do
    for _, cells in ipairs(places) do
      local values = {}
      for k, cell in ipairs(cells) do values[k] = x[(channel - 1) * height * width + cell.pixel] end
      y[#y + 1] = reduce(values)
    end
  end
  return y
end

---@class gtrain.MaxPool2dOptions
---@field size gtrain.Extent
---@field stride? gtrain.Extent The size, by default.
---@field padding? gtrain.Extent|"same" Never the largest value. At most half the size; none by default.
---@field name? string

---The largest value of each window, channel by channel. Rows and columns that fill no window are left out.
---@param options gtrain.MaxPool2dOptions
---@return gtrain.layer
function image.MaxPool2d(options)
  local what = "gt.MaxPool2d"
  options = check.options(options, what, { "size", "stride", "padding", "name" })
  local window = check_window(options, options.size, what)
  for axis, padding in ipairs(window.padding) do
    check.that(2 * padding <= window.size[axis], padding, what .. ": padding", "at most half the size")
  end
  local function call(self, x) return pool(self, x, window, scalar.max) end
  return layers.new { kind = "MaxPool2d", name = options.name, call = call }
end

local function mean(values) return scalar.sum(values) / #values end

---The mean of each window, channel by channel. The stride is the size by default, and rows and columns that fill no
---window are left out. Without `size` the window is the whole image, which gives the shape `{ channels, 1, 1 }`.
---@param options? { size?: gtrain.Extent, stride?: gtrain.Extent, name?: string }
---@return gtrain.layer
function image.AvgPool2d(options)
  local what = "gt.AvgPool2d"
  options = check.options(options, what, { "size", "stride", "name" })
  if options.size == nil and options.stride ~= nil then check.fail("%s: a stride needs a size", what) end
  local window = options.size ~= nil and check_window(options, options.size, what)

  local function call(self, x)
    local _, height, width = shape_of(x, self:name())
    return pool(self, x, window or check_window({ size = { height, width } }, 1, what), mean)
  end
  return layers.new { kind = "AvgPool2d", name = options.name, call = call }
end

return image
