import * as fc from "fast-check";
import { expect, test } from "vitest";
import { canExtendPayload, extendPayload } from "../../src/notes/provider-payload.ts";

const createMessage = (role, text, extraFields) => ({ role, content: [{ type: "text", text, ...extraFields }] });
const createEffortMarker = (level) => ({ role: "system", content: [], output_config: { effort: level } });
const REQUEST = "<handoff-request>";

test("the extended payload keeps the sent prefix unchanged, even if the new payload differs from it", async () => {
	const itemsArbitrary = fc.array(
		fc.record({ role: fc.constantFrom("user", "assistant", "tool"), content: fc.string() }),
	);
	const listKeyArbitrary = fc.constantFrom(
		["anthropic-messages", "messages"],
		["openai-responses", "input"],
		["google-vertex", "contents"],
	);
	await fc.assert(
		fc.property(
			listKeyArbitrary,
			itemsArbitrary,
			itemsArbitrary,
			fc.boolean(),
			([api, listKey], sent, unfiltered, hasReply) => {
				const reply = hasReply ? [{ type: "reasoning" }, createMessage("assistant", "done")] : [];
				const trailingMessages = [...reply, createMessage("user", REQUEST, { cache_control: {} })];
				const freshPayload = {
					system: "other",
					[listKey]: [...unfiltered, createMessage("tool", "result"), ...trailingMessages],
				};
				expect(extendPayload(api, { system: "as sent", [listKey]: sent }, freshPayload)).toEqual({
					system: "as sent",
					[listKey]: [...sent, ...reply, createMessage("user", REQUEST)],
				});
			},
		),
		{ seed: 7, numRuns: 200 },
	);
});

test("the extended payload keeps an effort marker only before a reply or at the end", () => {
	const sent = { messages: [createMessage("user", "result"), createEffortMarker("high")] };
	const notesRequest = [createMessage("user", REQUEST), createEffortMarker("low")];
	expect(
		extendPayload("anthropic-messages", sent, { messages: [createMessage("user", "result"), ...notesRequest] })
			.messages,
	).toEqual([sent.messages[0], ...notesRequest]);
	const messagesWithReply = [...sent.messages, createMessage("assistant", "done"), ...notesRequest];
	expect(extendPayload("anthropic-messages", sent, { messages: messagesWithReply }).messages).toEqual(
		messagesWithReply,
	);
});

test("a payload in an unknown format cannot be extended", () => {
	expect(
		[undefined, "text", { context: { messages: [] } }].map((payload) =>
			canExtendPayload("anthropic-messages", payload),
		),
	).toEqual([false, false, false]);
	expect(canExtendPayload("custom-api", { messages: [] })).toBe(false);
});
