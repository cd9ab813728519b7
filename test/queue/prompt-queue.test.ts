import * as fc from "fast-check";
import { expect, test } from "vitest";
import { assertQueueCapacity, PromptQueue } from "../../src/queue/prompt-queue.ts";

const createPrompt = (id, text = id) => ({ id, text, images: [], source: "typed" });

test("PromptQueue delivers one prompt at a time, in order, and none after a failure", async () => {
	await fc.assert(
		fc.asyncProperty(
			fc.scheduler(),
			fc.integer({ min: 1, max: 8 }),
			fc.nat(10),
			async (scheduler, promptCount, failingId) => {
				const log = [];
				const queue = new PromptQueue(async ({ id }) => {
					log.push(`begin ${id}`);
					await scheduler.schedule(Promise.resolve());
					if (id === failingId) throw new Error("refused");
					log.push(`end ${id}`);
				});
				const ids = [...Array(promptCount).keys()];
				const results = await scheduler.waitFor(Promise.allSettled(ids.map((id) => queue.deliver(createPrompt(id)))));
				expect(log).toEqual(
					ids.flatMap((id) =>
						id < failingId ? [`begin ${id}`, `end ${id}`] : id === failingId ? [`begin ${id}`] : [],
					),
				);
				expect(results.map(({ status }) => status === "fulfilled")).toEqual(ids.map((id) => id < failingId));
			},
		),
		{ seed: 7, numRuns: 200 },
	);
});

test("assertQueueCapacity rejects a prompt over the count or size limit and names the limit", () => {
	expect(() => assertQueueCapacity(Array(999).fill(createPrompt("a")), createPrompt("b"))).not.toThrow();
	expect(() => assertQueueCapacity(Array(1000).fill(createPrompt("a")), createPrompt("b"))).toThrow(
		"at most 1000 prompts",
	);
	const largePrompt = { ...createPrompt("a"), images: [{ data: "x".repeat(1e7) }] };
	expect(() => assertQueueCapacity(Array(9).fill(largePrompt), largePrompt)).toThrow("at most 100 MB");
});
