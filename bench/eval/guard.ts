// An extension for every Pi of an evaluation. It blocks tools that can modify anything, aborts the turn that would
// resume the work after a handoff, and allows an automatic compaction only during /fill-context.
const READ_ONLY_TOOLS = ["read", "grep", "find", "ls"];
/** Less than Pi's default reserve of 16,384 tokens. */
const FREE_TOKENS = 16_000;

export default function registerGuard(pi) {
	const toolPolicy = process.env.HANDOFF_EVAL_TOOLS;
	/** Set during /fill-context. */
	let originalModel: unknown;
	pi.on("tool_call", ({ toolName, input }) => {
		const isLookup = toolName === "handoff" && ["search", "read"].includes(input.action);
		const isAllowed = isLookup ? toolPolicy !== "none" : toolPolicy === "reading" && READ_ONLY_TOOLS.includes(toolName);
		return isAllowed ? undefined : { block: true, reason: "This is an evaluation, in which this tool may not run." };
	});
	pi.on("session_before_compact", ({ reason }) =>
		reason === "manual" || originalModel ? undefined : { cancel: true },
	);
	pi.on("context", ({ messages }, ctx) => {
		if (messages.at(-1)?.customType === "handoff-resume") ctx.abort();
	});

	// Makes one request, then narrows the context window so that Pi compacts at its threshold. It is no command, because
	// a handoff warns about a guard that has one.
	pi.on("input", ({ text }, ctx) => {
		if (text !== "/fill-context") return undefined;
		originalModel = ctx.model;
		const content = 'Reply only "ok" to this message. The work goes on afterwards.';
		pi.sendMessage({ customType: "evaluation", content }, { triggerTurn: true });
		return { action: "handled" };
	});
	pi.on("agent_end", async (_, ctx) => {
		if (originalModel)
			await pi.setModel({ ...originalModel, contextWindow: ctx.getContextUsage().tokens + FREE_TOKENS });
	});
	pi.on("agent_settled", async () => {
		if (originalModel) await pi.setModel(originalModel);
		originalModel = undefined;
	});
}
