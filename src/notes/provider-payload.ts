// Appends a notes request to the agent's last provider payload, so that it shares the prompt cache.

type PayloadItem = Readonly<Record<string, unknown>>;

/** The key of the conversation array in the payload of each of Pi's APIs. A payload of another API is not extended. */
const CONVERSATION_KEYS_BY_API: Readonly<Record<string, string>> = {
	"anthropic-messages": "messages",
	"bedrock-converse-stream": "messages",
	"mistral-conversations": "messages",
	"openai-completions": "messages",
	"azure-openai-responses": "input",
	"openai-codex-responses": "input",
	"openai-responses": "input",
	"google-interactions": "input",
	"google-generative-ai": "contents",
	"google-vertex": "contents",
};

const REPLY_ITEM_KINDS: readonly unknown[] = ["assistant", "model", "reasoning", "thought", "model_output"];

const isReplyItem = ({ role, type }: PayloadItem): boolean => REPLY_ITEM_KINDS.includes(role ?? type);
/** Returns true for an item that sets the reasoning effort. It is valid only directly before a reply. */
const isEffortItem = (item: PayloadItem): boolean => "output_config" in item || "reasoning" in item;
const isSystemItem = (item: PayloadItem): boolean => item.role === "system" && !isEffortItem(item);
const getBlocks = ({ content }: PayloadItem): PayloadItem[] => (Array.isArray(content) ? content : []);

/** Removes cache breakpoints from an appended item. No request reuses it, and Anthropic allows only four. */
function removeCacheBreakpoints(item: PayloadItem): PayloadItem {
	if (!Array.isArray(item.content)) return item;
	const blocks = item.content.filter((block) => !block.cachePoint);
	return { ...item, content: blocks.map(({ cache_control: _, ...block }) => block) };
}

/**
 * Removes the items at the end of `sentItems` that must directly precede a reply, and that Pi therefore puts after the
 * notes request, in `trailingItems`. Their cache breakpoint moves to the item before them.
 */
function removeTrailingItems(sentItems: readonly PayloadItem[], trailingItems: readonly PayloadItem[]): PayloadItem[] {
	const movesSystemItems = trailingItems.some(isSystemItem);
	const lastIndex = sentItems.findLastIndex((item) => !isEffortItem(item) && !(movesSystemItems && isSystemItem(item)));
	const keptItems = sentItems.slice(0, lastIndex + 1);
	const removedBlocks = sentItems.slice(lastIndex + 1).flatMap(getBlocks);
	const breakpoint = removedBlocks.find((block) => block.cache_control)?.cache_control;
	const blocks = getBlocks(keptItems.at(-1) ?? {});
	if (!breakpoint || blocks.length === 0) return keptItems;
	const content = blocks.with(-1, { ...blocks.at(-1), cache_control: breakpoint });
	return keptItems.with(-1, { ...keptItems.at(-1), content });
}

/** Returns true if `extendPayload` supports `sentPayload`, which was sent over Pi's API `api`. */
export function canExtendPayload(api: string, sentPayload: unknown): boolean {
	return Array.isArray(Object(sentPayload)[CONVERSATION_KEYS_BY_API[api] ?? ""]);
}

/**
 * Returns `sentPayload` plus the end of `newPayload`: the notes request and, if present, the reply before it. The rest
 * stays as it was sent, so it hits the cache and restores no text that Pi or another extension removed. Throws if
 * `newPayload` has no notes request.
 */
export function extendPayload(api: string, sentPayload: unknown, newPayload: unknown): unknown {
	const conversationKey = CONVERSATION_KEYS_BY_API[api] ?? "";
	const [sentFields, newFields] = [Object(sentPayload), Object(newPayload)];
	const sentItems: PayloadItem[] = sentFields[conversationKey];
	const newItems: PayloadItem[] = newFields[conversationKey] ?? [];
	const requestIndex = newItems.findLastIndex((item) => JSON.stringify(item).includes("<handoff-request>"));
	if (requestIndex < 0) throw new Error("the provider payload has an unknown format: it contains no notes request");
	const appendFromIndex = newItems.slice(0, requestIndex).findLastIndex((item) => !isReplyItem(item)) + 1;
	const keptItems =
		appendFromIndex < requestIndex ? sentItems : removeTrailingItems(sentItems, newItems.slice(requestIndex + 1));
	// Gemini stores the abort signal in `config`, so that field must come from the new payload.
	const config = sentFields.config && { config: { ...sentFields.config, abortSignal: newFields.config?.abortSignal } };
	return {
		...sentFields,
		...config,
		[conversationKey]: [...keptItems, ...newItems.slice(appendFromIndex).map(removeCacheBreakpoints)],
	};
}
