---@meta gtrain.tensor
-- The tensor userdata, which src/bind provides.
-- luacheck: no unused args

---A tensor, or a nested table of numbers or tensors.
---@alias gtrain.TensorLike gtrain.tensor|table

---A size, or a list of up to 8 sizes. A size may be 0.
---@alias gtrain.Shape integer|integer[]

---@class gtrain.TensorOptions
---@field device? string "cpu" by default.
---@field dtype? "float32"|"float64"|"int32" "float32" by default.

---A dimension, counted from 1. A negative one counts from the end, so -1 is the last.
---@alias gtrain.Dim integer

---@class gtrain.ReduceOptions
---@field keepdim? boolean Keeps `dim` with a size of 1, so that `expand` can restore it.

---@class gtrain.StdOptions: gtrain.ReduceOptions
---@field correction? integer The squares are divided by their count less this. 1 by default.

---@class gtrain.SortOptions
---@field descending? boolean

---A dense, row-major array of float32, float64 or int32 on a device.
---
---`#t` is the number of rows. `t[i]` is a number for a vector and otherwise a view of row `i`, so `t[i][j] = v` writes
---through; nothing else is a view. `t[i] = row` copies a row in. `t[#t + 1]` is nil, so `ipairs` works; any other index
---out of range raises.
---
---`+ - * / ^ %` and unary minus work elementwise, on equal shapes or with a number. They run on the tensor's device,
---and two tensors must be on the same one. They give float64 if a tensor is, and otherwise float32, except that `^`
---and `%` give int32 when both sides are int32 tensors or Lua integers. The result of `%` has the sign of the divisor.
---@class gtrain.tensor
---@field [integer] any
---@operator add(gtrain.TensorLike|number): gtrain.tensor
---@operator sub(gtrain.TensorLike|number): gtrain.tensor
---@operator mul(gtrain.TensorLike|number): gtrain.tensor
---@operator div(gtrain.TensorLike|number): gtrain.tensor
---@operator pow(gtrain.TensorLike|number): gtrain.tensor
---@operator mod(gtrain.TensorLike|number): gtrain.tensor
---@operator unm: gtrain.tensor
---@operator len: integer
local tensor = {}

---The size of each dimension.
---@return integer[]
function tensor:shape() end

---The type of the elements.
---@return "float32"|"float64"|"int32"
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

---A copy that repeats the elements to fill a larger shape, as broadcasting would. Sizes are matched from the last: one
---of 1 may grow, -1 keeps one as it is, and new dimensions go in front.
---@param shape gtrain.Shape
---@return gtrain.tensor
function tensor:expand(shape) end

---A matrix with its rows and columns exchanged.
---@return gtrain.tensor
function tensor:transpose() end

---A copy of rows `from` to `to`, or of the listed rows. For a mask, use `filter`. In a loop of `step` on CUDA, it
---needs no extra launch.
---@param from integer|gtrain.TensorLike
---@param to? integer
---@return gtrain.tensor
function tensor:rows(from, to) end

---A copy of columns `from` to `to`, or of the listed columns.
---@param from integer|gtrain.TensorLike
---@param to? integer
---@return gtrain.tensor
function tensor:columns(from, to) end

---A copy of the rows where the mask is not 0, as in `x:filter(y:gt(0))`.
---@param mask gtrain.TensorLike A value for each row: a vector, or a matrix of one row or column.
---@param dim? gtrain.Dim The first by default; 2 selects columns.
---@return gtrain.tensor
function tensor:filter(mask, dim) end

---The positions of the elements that are not 0, as int32. They are a vector for a vector, and otherwise a matrix with a
---row of indices for each.
---@return gtrain.tensor
function tensor:nonzero() end

---The matrix product. A vector is a row on the left and a column on the right; two vectors give a number.
---@param other gtrain.TensorLike
---@return gtrain.tensor
function tensor:matmul(other) end

---The function's result for each element: float64 for a float64 tensor, and otherwise float32.
---@param fn fun(value: number): number
---@return gtrain.tensor
function tensor:map(fn) end

---The absolute value of each element, in the same dtype.
---@return gtrain.tensor
function tensor:abs() end

---Each element rounded down, in the same dtype.
---@return gtrain.tensor
function tensor:floor() end

---The exponential of each element.
---@return gtrain.tensor
function tensor:exp() end

---The natural logarithm of each element.
---@return gtrain.tensor
function tensor:log() end

---The square root of each element.
---@return gtrain.tensor
function tensor:sqrt() end

---The hyperbolic tangent of each element.
---@return gtrain.tensor
function tensor:tanh() end

---`1 / (1 + exp(-x))` for each element.
---@return gtrain.tensor
function tensor:sigmoid() end

---The sine of each element.
---@return gtrain.tensor
function tensor:sin() end

---The cosine of each element.
---@return gtrain.tensor
function tensor:cos() end

---The tangent of each element.
---@return gtrain.tensor
function tensor:tan() end

---The arc tangent of each element.
---@return gtrain.tensor
function tensor:atan() end

---`log(1 + x)` for each element, which keeps its precision near 0.
---@return gtrain.tensor
function tensor:log1p() end

---`exp(x) - 1` for each element, which keeps its precision near 0.
---@return gtrain.tensor
function tensor:expm1() end

---The error function of each element.
---@return gtrain.tensor
function tensor:erf() end

---Each element where it is positive, else 0, in the same dtype.
---@return gtrain.tensor
function tensor:relu() end

---`log(1 + exp(x))` for each element, without overflow.
---@return gtrain.tensor
function tensor:softplus() end

---Each element brought within the bounds, of which one may be nil. A NaN stays. Where the bounds cross, `max` wins.
---@param min? gtrain.TensorLike|number
---@param max? gtrain.TensorLike|number
---@return gtrain.tensor
function tensor:clamp(min, max) end

---An int32 mask: 1 where the element is less than the other, and 0 elsewhere or at a NaN.
---@param other gtrain.TensorLike|number
---@return gtrain.tensor
function tensor:lt(other) end

---An int32 mask: 1 where the element is at most the other, and 0 elsewhere or at a NaN.
---@param other gtrain.TensorLike|number
---@return gtrain.tensor
function tensor:le(other) end

---An int32 mask: 1 where the element is greater than the other, and 0 elsewhere or at a NaN.
---@param other gtrain.TensorLike|number
---@return gtrain.tensor
function tensor:gt(other) end

---An int32 mask: 1 where the element is at least the other, and 0 elsewhere or at a NaN.
---@param other gtrain.TensorLike|number
---@return gtrain.tensor
function tensor:ge(other) end

---An int32 mask: 1 where the element equals the other, and 0 elsewhere or at a NaN.
---@param other gtrain.TensorLike|number
---@return gtrain.tensor
function tensor:eq(other) end

---An int32 mask: 1 where the element differs from the other or either is a NaN, and 0 elsewhere.
---@param other gtrain.TensorLike|number
---@return gtrain.tensor
function tensor:ne(other) end

---The sum of all elements, or along a dimension, added in double precision.
---@param dim? gtrain.Dim
---@param options? gtrain.ReduceOptions
---@return any values A number without `dim` or for a vector, and otherwise a tensor.
function tensor:sum(dim, options) end

---The mean of all elements, or along a dimension. Raises when there are none.
---@param dim? gtrain.Dim
---@param options? gtrain.ReduceOptions
---@return any values A number without `dim` or for a vector, and otherwise a tensor.
function tensor:mean(dim, options) end

---The sample standard deviation of all elements, or along a dimension. That of one element is NaN.
---@param dim? gtrain.Dim
---@param options? gtrain.StdOptions
---@return any values A number without `dim` or for a vector, and otherwise a tensor.
---@overload fun(self: gtrain.tensor, options: gtrain.StdOptions): number
function tensor:std(dim, options) end

---The smallest of all elements, or along a dimension. A NaN beats every number.
---@param dim? gtrain.Dim
---@param options? gtrain.ReduceOptions
---@return any values A number without `dim` or for a vector, and otherwise a tensor.
---@return any positions Only with `dim`: where each was found, the first of equals.
function tensor:min(dim, options) end

---The largest of all elements, or along a dimension. A NaN beats every number.
---@param dim? gtrain.Dim
---@param options? gtrain.ReduceOptions
---@return any values A number without `dim` or for a vector, and otherwise a tensor.
---@return any positions Only with `dim`: where each was found, the first of equals.
function tensor:max(dim, options) end

---The square root of the sum of all squares, or of those along a dimension.
---@param dim? gtrain.Dim
---@param options? gtrain.ReduceOptions
---@return any values A number without `dim` or for a vector, and otherwise a tensor.
function tensor:norm(dim, options) end

---The position of the largest value along a dimension: an int32 tensor, or a number for a vector.
---The first of equals wins, and a NaN beats every number.
---@param dim? gtrain.Dim The last by default.
---@param options? gtrain.ReduceOptions
---@return gtrain.tensor|integer
function tensor:argmax(dim, options) end

---A copy in rising order along a dimension. Equal values keep their order, and a NaN is above every number.
---@param dim? gtrain.Dim The last by default.
---@param options? gtrain.SortOptions
---@return gtrain.tensor values
---@return gtrain.tensor positions Where each value was, as int32.
---@overload fun(self: gtrain.tensor, options: gtrain.SortOptions): gtrain.tensor, gtrain.tensor
function tensor:sort(dim, options) end

---The positions that `sort` gives.
---@param dim? gtrain.Dim The last by default.
---@param options? gtrain.SortOptions
---@return gtrain.tensor
---@overload fun(self: gtrain.tensor, options: gtrain.SortOptions): gtrain.tensor
function tensor:argsort(dim, options) end

---The `k` largest values along a dimension, the largest first. Ties and NaNs are ordered as by `sort`.
---@param k integer
---@param dim? gtrain.Dim The last by default.
---@param options? { largest?: boolean } With `largest = false`, the smallest instead.
---@return gtrain.tensor values
---@return gtrain.tensor positions Where each value was, as int32.
---@overload fun(self: gtrain.tensor, k: integer, options: { largest?: boolean }): gtrain.tensor, gtrain.tensor
function tensor:topk(k, dim, options) end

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
