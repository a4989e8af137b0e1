---@meta gtrain.core
-- What src/bind provides to the modules beside this one. Not part of the public interface.

---@class gtrain.core
---@field version string
---@field devices fun(): string[]
---@field device fun(name?: string): string
---@field device_info fun(name?: string): gtrain.DeviceInfo
---@field seed fun(seed: integer)
---@field random_key fun(): integer The next 64 bits of the seeded sequence.
---@field clock fun(): number
---@field terminal_columns fun(stream: file*): integer? nil unless the stream is a terminal.
---@field sources fun(): table<string, string> The text of each file in lua/, by path.
---@field raise fun(message: string) Raises at the script's line.
---@field userdata fun(metatable: table): any
---@field type_name fun(value: any): string
---@field check_choice fun(value: any, what: string, names: string[]): integer
---@field check_options fun(options: any, what: string, names: string[])
---@field tensor fun(values: gtrain.TensorLike, options?: gtrain.TensorOptions): gtrain.tensor
---@field zeros fun(shape: gtrain.Shape, options?: gtrain.TensorOptions): gtrain.tensor
---@field ones fun(shape: gtrain.Shape, options?: gtrain.TensorOptions): gtrain.tensor
---@field rand fun(shape: gtrain.Shape, options?: gtrain.TensorOptions): gtrain.tensor
---@field randn fun(shape: gtrain.Shape, options?: gtrain.TensorOptions): gtrain.tensor
---@field linspace fun(from: number, to: number, count: integer, options?: gtrain.TensorOptions): gtrain.tensor
---@field cat fun(list: gtrain.TensorLike[], dim?: integer): gtrain.tensor
---@field read_tensors fun(what: string, path: string): any, table<string, string>?
---@field read_images fun(what: string, path: string): gtrain.tensor
---@field write_npy fun(path: string, tensor: gtrain.TensorLike)
---@field write_safetensors fun(path: string, tensors: any[], metadata: string[]) Names and values alternate.
---@field write_table fun(path: string, text: string, numbers?: gtrain.tensor, separator?: string)
---@field has_extension fun(path: string, extension: string): boolean In any letter case, before any ".gz".
---@field format_number fun(value: number): string Whatever the locale.
---@field parse_number fun(text: string, decimal: string): number?
local core = {}

return core
