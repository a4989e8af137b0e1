-- What `gtrain --check` runs on each device. Each check gives whether it passed, and what it measured.
local gt = require "gtrain"

local SUM_SOURCES = {
  cuda = [[
    extern "C" __global__ void sum(const float *a, const float *b, float *out) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      out[i] = a[i] + b[i];
    }]],
  opencl = [[
    __kernel void sum(__global const float *a, __global const float *b, __global float *out) {
      int i = get_global_id(0);
      out[i] = a[i] + b[i];
    }]],
}

-- The CPU compiles no kernels, so there it is the tensors' own sum.
local function check_sum(device)
  local a, b = gt.rand(50000), gt.rand(50000)
  local expected, source, actual = gt.zeros(#a), SUM_SOURCES[device:match "^%a+"], a:to(device) + b:to(device)
  for i = 1, #a do expected[i] = a[i] + b[i] end
  local difference = (actual:to "cpu" - expected):norm()
  if source then
    local sum <close> = gt.kernel { source = source, name = "sum", device = device }
    actual = gt.zeros(#a, { device = device })
    sum(#a, a:to(device), b:to(device), actual)
    difference = difference + (actual:to "cpu" - expected):norm()
  end
  return difference <= 1e-5, ("differs by %g"):format(difference)
end

local function loss_check(name, expected)
  return function(device)
    local on_device = { device = device }
    local y_true, y_pred = gt.tensor({ 1, 0, 1, 0 }, on_device), gt.tensor({ 0.9, 0.1, 0.8, 0.2 }, on_device)
    local value = gt.compute_loss(y_true, y_pred, name)
    return math.abs(value - expected) <= 1e-6, ("%.6f, expected %.6f"):format(value, expected)
  end
end

local function check_training(device)
  local data = { x = { { 0, 0 }, { 0, 1 }, { 1, 0 }, { 1, 1 } }, y = { 0, 1, 1, 0 } }
  local net <close> = gt.sequential {
    input_dim = 2, device = device, gt.DenseMat { units = 16, activation = "tanh" }, gt.DenseMat { units = 1 },
  }
  local optimizer = gt.optim.adam { lr = 0.05 }
  local history = net:fit(data, { loss = "mse", epochs = 200, optimizer = optimizer, progress = false })
  local miss = (net:predict(data.x):reshape(4) - data.y):norm()
  return miss <= 0.05, ("XOR's loss went from %.2g to %.2g"):format(history[1].loss, history[#history].loss)
end

local CHECKS = {
  { "vector sum", check_sum },
  { "mse", loss_check("mse", (0.1 ^ 2 + 0.2 ^ 2) / 2) },
  { "bce", loss_check("bce", -(math.log(0.9) + math.log(0.8)) / 2) },
  { "training", check_training },
}

---Prints a line for each check.
---@param only? string One device instead of all.
---@return boolean passed
return function(only)
  local failures = 0
  for _, device in ipairs(only and { gt.device(only) } or gt.devices()) do
    for _, check in ipairs(CHECKS) do
      gt.seed(0)
      local ran, passed, measured = pcall(check[2], device)
      if not ran and tostring(passed):find "interrupted!$" then error(passed, 0) end
      if not ran then passed, measured = false, tostring(passed) end
      print(("%-8s %-10s %-6s %s"):format(device, check[1], passed and "ok" or "FAILED", measured))
      io.stdout:flush()
      failures = failures + (passed and 0 or 1)
    end
  end
  print(failures == 0 and "all checks passed" or ("%d check%s failed"):format(failures, failures == 1 and "" or "s"))
  return failures == 0
end
