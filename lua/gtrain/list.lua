-- Lists of nodes: flat tables that may carry a shape. list_math.lua has their arithmetic, and list_methods.lua
-- their reductions.
local check = require "gtrain.check"
local core = require "gtrain.core"

local lists = {}

local MOST_DIMENSIONS = 16

---This many items of a lazy list take the memory of one handle.
lists.IDS_A_HANDLE = 16

---A flat table of nodes and numbers, which may carry a `shape`. Without one it has a single dimension.
---
---`+ - * / % ^` and unary minus work item by item: on two lists of one shape, or with a node, a number or a tensor on
---either side. So do the methods that give a new node.
---@class gtrain.list
---@field shape? integer[] The last dimension varies fastest.
---@field [integer] gtrain.node
---@operator add(gtrain.Nodes|gtrain.Scalar): gtrain.list
---@operator sub(gtrain.Nodes|gtrain.Scalar): gtrain.list
---@operator mul(gtrain.Nodes|gtrain.Scalar): gtrain.list
---@operator div(gtrain.Nodes|gtrain.Scalar): gtrain.list
---@operator mod(gtrain.Nodes|gtrain.Scalar): gtrain.list
---@operator pow(gtrain.Nodes|gtrain.Scalar): gtrain.list
---@operator unm: gtrain.list
local List = {}

lists.List = List

-- A long list that gtrain makes is lazy: it has only the ids of its nodes, until it is written to or much is read.
local metatable, lazy_metatable = core.list_metatable, core.lazy_list_metatable
metatable.__index, lazy_metatable.__len = List, core.list_length
lazy_metatable.__metatable = lazy_metatable -- under another, it would be empty without a word

function lazy_metatable.__index(x, key)
  if type(key) == "number" then return (core.list_item(x, key)) end
  return List[key]
end

function lazy_metatable.__newindex(x, key, value)
  if type(key) == "number" then core.fill_list(x) end
  rawset(x, key, value)
end

function lazy_metatable.__pairs(x)
  core.fill_list(x)
  return next, x
end

---@param value any
---@return boolean
function lists.is_lazy(value) return getmetatable(value) == lazy_metatable end

local is_lazy = lists.is_lazy

---A new list of `count` items, after the first `offset`.
---@param x table
---@param offset integer
---@param count integer
---@return table
function lists.part(x, offset, count)
  if not is_lazy(x) or count == 0 then return table.move(x, offset + 1, offset + count, 1, {}) end
  return count == #x and core.twin_list(x) or core.pick_from_list(x, offset, 1, 0, count, 1)
end

---The same items, as a list that many dots read faster.
---@param x table
---@return table
function lists.packed(x) return not is_lazy(x) and core.join_lists({ x }, 1, "list") or x end

---A new list: the first of `runs` equal pieces of each part, then the second, and so on.
---@param parts table[]
---@param runs integer
---@param what string
---@return table
function lists.join(parts, runs, what)
  if #parts == 1 then return lists.part(parts[1], 0, #parts[1]) end
  for _, part in ipairs(parts) do
    if is_lazy(part) then
      local joined = core.join_lists(parts, runs, what)
      if joined then return joined end
      break
    end
  end
  local y = {}
  for run = 0, runs - 1 do
    for _, part in ipairs(parts) do table.move(part, run * #part // runs + 1, (run + 1) * #part // runs, #y + 1, y) end
  end
  return y
end

---@param value any
---@return boolean
function lists.is_scalar(value) return type(value) == "number" or core.type_name(value) == "gtrain.node" end

---Gives a table the methods of a list, unless it has a metatable of its own.
---@param items table
---@return gtrain.list
function lists.adopt(items) return getmetatable(items) == nil and setmetatable(items, metatable) or items end

---The same for a new table, which gets a copy of a shape of several dimensions.
---@param items table
---@param shape integer[]
---@return gtrain.list
function lists.shaped(items, shape)
  items.shape = #shape > 1 and table.move(shape, 1, #shape, 1, {}) or nil
  return lists.adopt(items)
end

---@param shape integer[]
---@return string
function lists.name_shape(shape) return #shape > 0 and table.concat(shape, " x ") or "one node" end

local name_shape = lists.name_shape

---@param shape any A size or a list of sizes.
---@param what string
---@return integer[] shape
---@return integer count
function lists.check_shape(shape, what)
  local sizes, count = {}, 1.0
  check.that(type(shape) == "number" or type(shape) == "table" and #shape > 0, shape, what, "a size or a list of sizes")
  for i, size in ipairs(type(shape) == "table" and shape or { shape }) do
    sizes[i] = check.integer(size, what .. ": each size")
    count = count * size
  end
  return sizes, math.tointeger(count) or math.maxinteger
end

-- A list of one dimension has its length, so that it can still grow with `table.insert`.
local function own_shape(x, what)
  if x.shape == nil then return { #x } end
  check.that(type(x.shape) == "table", x.shape, what .. ": a list's shape", "a list of sizes")
  local shape, count = lists.check_shape(x.shape, what .. ": a list's shape")
  if #shape == 1 then return { #x } end
  if count ~= #x then
    check.fail("%s: the shape %s needs %d items, but the list has %d", what, name_shape(shape), count, #x)
  end
  return shape
end

---The shape of a model's outputs, if it has several dimensions. An image that has gained or lost items is flat.
---@param x any
---@return integer[]?
function lists.output_shape(x)
  local shape = type(x) == "table" and x.shape
  if type(shape) ~= "table" or #shape < 2 then return nil end
  if #shape > 2 and select(2, lists.check_shape(shape, "the outputs: a list's shape")) ~= #x then return nil end
  return own_shape(x, "the outputs")
end

---The first dimension of the shape `{ steps, width }`.
---@param shape? integer[]
---@return integer?
function lists.steps(shape) return shape and #shape == 2 and shape[1] or nil end

-- Adds the innermost lists to `rows`, and gives the shape.
local function flatten(items, rows, what, depth)
  if core.type_name(items) == "gtrain.tensor" then items = items:totable() end
  check.that(type(items) == "table", items, what .. (depth > 1 and ": each row" or ": each list"), "a table of nodes")
  if depth > MOST_DIMENSIONS then check.fail("%s: the tables nest more than %d deep", what, MOST_DIMENSIONS) end
  if is_lazy(items) or type(items[1]) ~= "table" then
    rows[#rows + 1] = items
    if depth > 1 then core.graph_of(items, what) end -- so that a message counts within the row
    return own_shape(items, what)
  end
  local first = flatten(items[1], rows, what, depth + 1)
  for i = 2, #items do
    local shape = name_shape(flatten(items[i], rows, what, depth + 1))
    if shape ~= name_shape(first) then
      check.fail("%s: row %d has the shape %s, but row 1 has %s", what, i, shape, name_shape(first))
    end
  end
  return { #items, table.unpack(first) }
end

---Checks a flat or nested table.
---@param items any
---@param what string
---@return table flat A new table.
---@return integer[] shape
---@return gtrain.graph? graph None if all items are numbers.
function lists.read(items, what)
  local rows = {}
  local shape = flatten(items, rows, what, 1)
  local flat = lists.join(rows, 1, what)
  return flat, shape, core.graph_of(flat, what)
end

local function reshaped(flat, wanted, what)
  local sizes, open = {}, nil
  if wanted == -1 then wanted = { -1 } end
  for i, size in ipairs(type(wanted) == "table" and wanted or {}) do
    open = open or size == -1 and i or nil
    sizes[i] = open == i and 1 or size
  end
  local shape, count = lists.check_shape(type(wanted) == "table" and sizes or wanted, what .. ": the shape")
  if open and #flat > 0 and #flat % count == 0 then shape[open], count = #flat // count, #flat end
  if count ~= #flat then
    if open then shape[open] = -1 end
    check.fail("%s: a list of %d items cannot have the shape %s", what, #flat, name_shape(shape))
  end
  flat.shape = shape
  return lists.adopt(flat)
end

local SHOWN_FIRST, SHOWN_LAST = 5, 2

local function name_item(item) return (tostring(item):gsub("^gtrain%.node", "node"):gsub(" %(.*", " (stale)")) end

local function text_of(x)
  local fits, shape = pcall(own_shape, x, "tostring")
  local shown, first_count = {}, #x > SHOWN_FIRST + SHOWN_LAST + 1 and SHOWN_FIRST or #x
  for i = 1, first_count do shown[i] = name_item(x[i]) end
  if first_count < #x then
    shown[#shown + 1] = "..."
    for i = #x - SHOWN_LAST + 1, #x do shown[#shown + 1] = name_item(x[i]) end
  end
  return ("gtrain.list %s { %s }"):format(fits and name_shape(shape) or #x, table.concat(shown, ", "))
end

metatable.__tostring, lazy_metatable.__tostring = text_of, text_of

---A new list from a flat or nested table of nodes and numbers, such as `layer:param` gives. Nesting gives it a shape.
---@param items table|gtrain.tensor
---@param shape? gtrain.Shape In place of its own.
---@return gtrain.list
function lists.new(items, shape)
  local flat, own = lists.read(items, "gt.list")
  return shape == nil and lists.shaped(flat, own) or reshaped(flat, shape, "gt.list")
end

-- Unlike `lists.read`, this takes no time that follows the length.
local function shape_of_self(x, what)
  check.that(type(x) == "table", x, what .. ": self", "a list (methods are called with a colon)")
  return own_shape(x, what)
end

local function check_index(index, least, most, what)
  local whole = type(index) == "number" and math.tointeger(index)
  if not (whole and whole >= least and whole <= most) then
    check.that(false, index, what, ("from %d to %d"):format(least, most))
  end
  return whole --[[@as integer]]
end

local function check_place(index, count, what)
  local is_from_end = type(index) == "number" and index < 0 and index >= -count
  return check_index(is_from_end and count + 1 + index or index, 1, count, what)
end

local function check_dim(dim, count, what) return check_place(dim == nil and 1 or dim, count, what .. ": dim") end

---A new list of `runs` runs of `length` items, which start `stride` apart, after the first `offset` items.
---@param x table
---@param offset integer
---@param runs integer
---@param stride integer
---@param length integer
---@return table
function lists.pick(x, offset, runs, stride, length)
  if runs == 1 then return lists.part(x, offset, length) end
  if is_lazy(x) then return core.pick_from_list(x, offset, runs, stride, length, 1) end
  local y = {}
  for run = 0, runs - 1 do
    local start = offset + run * stride
    table.move(x, start + 1, start + length, run * length + 1, y)
  end
  return y
end

local function cut(x, shape, dim, from, to)
  local runs, width = 1, 1
  for d = 1, dim - 1 do runs = runs * shape[d] end
  for d = dim + 1, #shape do width = width * shape[d] end
  return lists.pick(x, (from - 1) * width, runs, shape[dim] * width, (to - from + 1) * width)
end

---Items `from` to `to` of a dimension, both included.
---@param from integer
---@param to integer
---@param dim? gtrain.Dim The first by default.
---@return gtrain.list
function List:slice(from, to, dim)
  local shape = shape_of_self(self, "slice")
  dim = check_dim(dim, #shape, "slice")
  from = check_index(from, 1, shape[dim], "slice: from")
  to = check_index(to, from, shape[dim], "slice: to")
  local y = cut(self, shape, dim, from, to)
  shape[dim] = to - from + 1
  return lists.shaped(y, shape)
end

---Item `index` of a dimension, without that dimension. Of a list with one dimension, it is a node.
---@param index integer -1 is the last.
---@param dim? gtrain.Dim The first by default.
---@return any
function List:at(index, dim)
  local shape = shape_of_self(self, "at")
  dim = check_dim(dim, #shape, "at")
  index = check_place(index, shape[dim], "at: the index")
  if #shape == 1 then return self[index] end
  local y = cut(self, shape, dim, index, index)
  table.remove(shape, dim)
  return lists.shaped(y, shape)
end

---The items in reverse order along a dimension.
---@param dim? gtrain.Dim The first by default.
---@return gtrain.list
function List:flip(dim)
  local shape, parts, runs = shape_of_self(self, "flip"), {}, 1
  dim = check_dim(dim, #shape, "flip")
  for d = 1, dim - 1 do runs = runs * shape[d] end
  for index = shape[dim], 1, -1 do parts[#parts + 1] = cut(self, shape, dim, index, index) end
  return lists.shaped(lists.join(parts, runs, "flip"), shape)
end

---`reduce` of each line of items along `dim`, in the shape that is left.
---@param reduce fun(line: table): gtrain.Scalar
---@param list any
---@param dim any
---@param what string
---@return any
function lists.along(reduce, list, dim, what, ...)
  if ... ~= nil then check.fail("%s takes only a list and a dimension", what) end
  local items, shape = lists.read(list, what)
  dim = check_dim(dim, #shape, what)
  local length, stride, results = table.remove(shape, dim), 1, {}
  if #shape == 0 then return reduce(items) end
  for d = dim, #shape do stride = stride * shape[d] end
  for k = 0, #items // length - 1 do
    results[k + 1] = reduce(lists.pick(items, k // stride * stride * length + k % stride, length, stride, 1))
  end
  return lists.shaped(results, shape)
end

---The same items in the same order, with another shape. One size may be -1, for whatever is left.
---@param shape gtrain.Shape
---@return gtrain.list
function List:reshape(shape, ...)
  check.one_list("reshape", shape, ...)
  check.that(type(self) == "table", self, "reshape: self", "a list (methods are called with a colon)")
  return reshaped(lists.part(self, 0, #self), shape, "reshape")
end

---A list of two dimensions, with its rows as columns.
---@return gtrain.list
function List:transpose(...)
  local shape, y = shape_of_self(self, "transpose"), {}
  if ... ~= nil then check.fail "transpose takes no dimensions: it swaps the two of a matrix" end
  if #shape ~= 2 then check.fail("transpose: the list needs two dimensions, but its shape is %s", name_shape(shape)) end
  local rows, columns = shape[1], shape[2]
  if is_lazy(self) then
    return lists.shaped(core.pick_from_list(self, 0, columns, 1, rows, columns), { columns, rows })
  end
  for i = 0, #self - 1 do y[i + 1] = self[i % rows * columns + i // rows + 1] end
  return lists.shaped(y, { columns, rows })
end

local function has_nodes(value, seen, depth)
  if type(value) ~= "table" then return core.type_name(value) == "gtrain.node" end
  if getmetatable(value) == metatable or is_lazy(value) then return true end
  if seen[value] or depth > MOST_DIMENSIONS then return false end
  seen[value] = true
  for i = 1, rawlen(value) do
    local item = rawget(value, i)
    if type(item) ~= "number" and has_nodes(item, seen, depth + 1) then return true end
  end
  return false
end

---Whether a table is a list, or holds a list or a node at any depth.
---@param value any
---@return boolean
function lists.has_nodes(value) return type(value) == "table" and has_nodes(value, {}, 1) end

local SECOND_RESULT_HINT = " (if it is the state that an LSTM or GRU also gives, put that call in parentheses)"

---@param parts table[]
---@param dim? gtrain.Dim
---@return gtrain.list
function lists.cat(parts, dim)
  local what, flats, shape, total = "gt.cat", {}, nil, 0
  if #parts == 0 then check.fail "gt.cat: there is nothing to join" end
  for k = 1, #parts do
    local flat, own = lists.read(core.type_name(parts[k]) == "gtrain.node" and { parts[k] } or parts[k], what)
    flats[k], shape = flat, shape or own
    dim = check_dim(dim, #shape, what)
    for d = 1, math.max(#own, #shape) do
      if #own ~= #shape or d ~= dim and own[d] ~= shape[d] then
        check.fail("%s: list %d has the shape %s, but list 1 has %s; they may differ only in dimension %d%s", what,
          k, name_shape(own), name_shape(shape), dim, k == #parts and k > 2 and SECOND_RESULT_HINT or "")
      end
    end
    total = total + own[dim]
  end
  ---@cast shape integer[]
  local runs = 1
  for d = 1, dim - 1 do runs = runs * shape[d] end
  local y = lists.join(flats, runs, what)
  core.graph_of(y, what)
  shape[dim --[[@as integer]]] = total
  return lists.shaped(y, shape)
end

---@param parts table[]
---@param dim? gtrain.Dim
---@return gtrain.list
function lists.stack(parts, dim)
  local flat, shape = lists.read(table.move(parts, 1, #parts, 1, {}), "gt.stack")
  dim = check_dim(dim, #shape, "gt.stack")
  local count, runs, flats = table.remove(shape, 1), 1, {}
  for d = 1, dim - 1 do runs = runs * shape[d] end
  for k = 1, count do flats[k] = lists.part(flat, (k - 1) * #flat // count, #flat // count) end
  local y = lists.join(flats, math.max(runs, 1), "gt.stack")
  table.insert(shape, dim, count)
  return lists.shaped(y, shape)
end

return lists
