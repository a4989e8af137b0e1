---@meta gtrain.tensor
-- The tensor userdata, which src/bind provides.
-- luacheck: no unused args

---A tensor, or a nested table of numbers or tensors.
---@alias gtrain.TensorLike gtrain.tensor|table

---A size, or a list of up to 8 sizes. A size may be 0.
---@alias gtrain.Shape integer|integer[]

---@class gtrain.TensorOptions
---@field device? string "cpu" by default.
---@field dtype? "float32"|"int32" "float32" by default.

---A dense, row-major array of float32 or int32 on a device.
---
---`#t` is the number of rows. `t[i]` is a number for a vector and otherwise a view of row `i`, so `t[i][j] = v` writes
---through; nothing else is a view. `t[i] = row` copies a row in. `t[#t + 1]` is nil, so `ipairs` works; any other index
---out of range raises.
---
---`+ - * /` and unary minus work elementwise, on equal shapes or with a number. They run on the tensor's device and
---give float32. Two tensors must be on the same device.
---@class gtrain.tensor
---@field [integer] any
---@operator add(gtrain.TensorLike|number): gtrain.tensor
---@operator sub(gtrain.TensorLike|number): gtrain.tensor
---@operator mul(gtrain.TensorLike|number): gtrain.tensor
---@operator div(gtrain.TensorLike|number): gtrain.tensor
---@operator unm: gtrain.tensor
---@operator len: integer
local tensor = {}

---The size of each dimension.
---@return integer[]
function tensor:shape() end

---The type of the elements.
---@return "float32"|"int32"
function tensor:dtype() end

---The name of the device that holds the elements.
---@return string
function tensor:device() end

---A copy on a device.
---@param device string
---@return gtrain.tensor
function tensor:to(device) end

---A copy on the same device.
---@return gtrain.tensor
function tensor:clone() end

---The elements as nested Lua tables.
---@return table
function tensor:totable() end

---One element.
---@param ... integer An index for each dimension.
---@return number
function tensor:get(...) end

---Changes one element: `t:set(i, j, value)`.
---@param ... number An index for each dimension, then the value.
---@return gtrain.tensor self
function tensor:set(...) end

---A copy with the same elements in another shape. One size may be -1, for whatever is left.
---@param shape gtrain.Shape
---@return gtrain.tensor
function tensor:reshape(shape) end

---A matrix with its rows and columns exchanged.
---@return gtrain.tensor
function tensor:transpose() end

---A copy of rows `from` to `to`, or of the listed rows.
---@param from integer|gtrain.TensorLike
---@param to? integer
---@return gtrain.tensor
function tensor:rows(from, to) end

---A copy of columns `from` to `to`, or of the listed columns.
---@param from integer|gtrain.TensorLike
---@param to? integer
---@return gtrain.tensor
function tensor:columns(from, to) end

---The matrix product. A vector is a row on the left and a column on the right; two vectors give a number.
---@param other gtrain.TensorLike
---@return gtrain.tensor
function tensor:matmul(other) end

---A float32 tensor of the function's result for each element.
---@param fn fun(value: number): number
---@return gtrain.tensor
function tensor:map(fn) end

---The sum of all elements, added in double precision.
---@return number
function tensor:sum() end

---The mean of all elements. Raises when there are none.
---@return number
function tensor:mean() end

---The smallest element, or NaN if there is one.
---@return number
function tensor:min() end

---The largest element, or NaN if there is one.
---@return number
function tensor:max() end

---The square root of the sum of all squares.
---@return number
function tensor:norm() end

---The position of the largest value along the last dimension: an int32 tensor, or a number for a vector.
---The first of equals wins, and a NaN beats every number.
---@return gtrain.tensor|integer
function tensor:argmax() end

---Probabilities from logits, along the last dimension.
---@return gtrain.tensor
function tensor:softmax() end

---Whether `|self - other| <= atol + rtol * |other|` everywhere. A NaN never passes; unequal shapes raise.
---@param other gtrain.TensorLike On any device.
---@param options? { rtol?: number, atol?: number } 1e-5 and 1e-8 by default.
---@return boolean
function tensor:allclose(other, options) end

---Frees the memory now. Later use raises, also through a view of a row.
function tensor:close() end

return tensor
