// Uses the generated types as an application would, without a cast. Each @ts-expect-error shows that one is not `any`.
import assert from "node:assert/strict";
import createClient from "openapi-fetch";
import type { paths } from "./api.js";

const api = createClient<paths>({ baseUrl: process.env.BOUNDWISE_TEST_URL });
const path = { model: "typescript" };
const penguin = { island: "Biscoe", bill_length_mm: 47.1, flipper_length_mm: 217 };

const { data: job } = await api.POST("/v1/models/{model}/versions", {
  params: { path, query: { wait: 180 } },
  body: {
    dataset: "penguins",
    target: "species",
    features: Object.keys(penguin),
    algorithm: { name: "logistic_regression", C: 10 },
  },
});
assert.equal(job?.status, "succeeded");
assert.equal(job.result?.version, 1);

const { data: answer } = await api.POST("/v1/models/{model}/predict", {
  params: { path, query: { probabilities: true } },
  body: { rows: [penguin] },
});
assert(answer?.task === "classification");
assert.deepEqual(answer.predictions, ["Gentoo"]);
const probability: number | null | undefined = answer.probabilities?.[0]?.[2];
assert(probability && probability > 0.9);
// @ts-expect-error: only a regression has intervals
assert.equal(answer.intervals, undefined);

const { error } = await api.POST("/v1/models/{model}/predict", {
  params: { path },
  // @ts-expect-error: the field is `rows`
  body: { row: [penguin] },
});
assert.equal(error?.code, "unknown_field");

const { data: invoked } = await api.POST("/v1/models/{model}/invocations", {
  params: { path },
  body: { dataframe_records: [penguin] },
});
assert.deepEqual(invoked?.predictions, ["Gentoo"]);

const { data: inferred } = await api.POST("/v2/models/{model}/infer", {
  params: { path },
  body: { inputs: [{ name: "x", shape: [1, 3], datatype: "BYTES", data: Object.values(penguin) }] },
});
assert(typeof inferred === "object", "binary outputs were not asked for");
assert.deepEqual(inferred.outputs[0]?.data, ["Gentoo"]);

console.log("The generated TypeScript client trained a model and predicted with it.");
