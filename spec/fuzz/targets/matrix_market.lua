local harness = require "spec.fuzz.harness"

local function seeds()
  local all = {
    "coordinate real general\n% a comment\n3 4 3\n1 1 0.5\n3 4 -1e3\n1 1 nan\n",
    "coordinate integer symmetric\r\n3 3 2\r\n2 1 2147483647\r\n3 3 -4\r\n",
    "coordinate pattern skew-symmetric\n2 2 1\n2 1\n",
    "array real general\n2 2\n1\n2.5D+01\n-inf\n.25\n",
    "array double skew-symmetric\n3 3\n1\n2\n3\n",
  }
  for i, rest in ipairs(all) do all[i] = "%%MatrixMarket matrix " .. rest end
  all[#all + 1] = "\xff\xfe" .. all[1]:gsub(".", "%0\0")
  all[#all + 1] = all[1]:gsub("a comment", "long")
  return all
end

local function run(input)
  harness.read("input.mtx", input:find "long" and harness.across_chunks(input, "% a comment\n") or input)
end

return { seeds = seeds, run = run }
