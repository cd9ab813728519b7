// MCP tools that act on the local shelf and the team remote.

import type { CallToolResult, InputRequiredResult } from "@modelcontextprotocol/server";
import { z } from "zod";
import { startCheckoutListing } from "../git/status.ts";
import type { ConfirmationPrompt, Proposal } from "../shelf/actions/proposal.ts";
import { saveHandoff } from "../shelf/actions/save.ts";
import { proposeSend } from "../shelf/actions/send.ts";
import { takeHandoff } from "../shelf/actions/take.ts";
import { proposeThreadAction } from "../shelf/actions/thread.ts";
import type { ShelfContext } from "../shelf/context.ts";
import { formatHandoffListForModel, formatUntrustedHandoff, toHandoffJson } from "../shelf/format.ts";
import { formatNewsForModel } from "../shelf/news.ts";
import { findHandoffForDisplay, listWaitingHandoffs } from "../shelf/query.ts";
import { prepareDocumentForReader } from "../shelf/redaction.ts";
import { readHandoffDocument } from "../shelf/store.ts";
import { formatClaimNotice } from "../transcript/markers.ts";
import { REQUIRED_HEADINGS } from "../utils/markdown.ts";
import { Confirmation } from "./confirmation.ts";
import { createSavedResult, createToolResult, cwdSchema, handoffIdSchema, type ToolRegistrar } from "./results.ts";

/** Registers `save`, `list`, `show` and `take`. */
export const registerShelfTools: ToolRegistrar = (server, openContext) => {
	server.registerTool(
		"save",
		{
			description: "Shelve a handoff of the current work, for a later session or another tool. Returns its id.",
			inputSchema: z.object({
				document: z.string().describe(`Markdown with these five headings: ${REQUIRED_HEADINGS.join(", ")}`),
				title: z.string().optional().describe("The title in lists. Default: from the document"),
				parent: z.string().optional().describe("The id of the handoff that this work continued"),
				cwd: cwdSchema,
			}),
			annotations: { destructiveHint: false },
		},
		async ({ document, title, parent, cwd }) => {
			const listingPromise = startCheckoutListing(cwd ?? ".");
			const shelfContext = await openContext(cwd);
			const handoff = await saveHandoff(shelfContext, document, { title, parent, listingPromise });
			return createSavedResult(shelfContext, handoff);
		},
	);

	server.registerTool(
		"list",
		{
			description:
				"List the handoffs that wait for the user in this project, newest first, and the news from teammates.",
			inputSchema: z.object({
				limit: z.number().int().min(1).default(20).describe("How many at most"),
				cwd: cwdSchema,
			}),
			annotations: { readOnlyHint: true },
		},
		async ({ limit, cwd }) => {
			const shelfContext = await openContext(cwd);
			const { handoffs, problems, allHandoffs } = await listWaitingHandoffs(shelfContext);
			const news = formatNewsForModel(shelfContext, allHandoffs);
			const data = { handoffs: handoffs.slice(0, limit).map(toHandoffJson), total: handoffs.length, news, problems };
			return createToolResult(formatHandoffListForModel(handoffs, [...news, ...problems], limit), data);
		},
	);

	server.registerTool(
		"show",
		{
			description: "Read a handoff, with its status, events and thread, without claiming it.",
			inputSchema: z.object({ id: handoffIdSchema, cwd: cwdSchema }),
			annotations: { readOnlyHint: true },
		},
		async ({ id, cwd }) => {
			const shelfContext = await openContext(cwd);
			const { store, handoff, problem } = await findHandoffForDisplay(shelfContext, id);
			const text = prepareDocumentForReader(shelfContext, "mcp", handoff.id, await readHandoffDocument(store, handoff));
			const document = formatUntrustedHandoff(handoff, text);
			return createToolResult(
				`${document}\n${problem ?? ""}`.trim(),
				{ ...toHandoffJson(handoff), document, problem },
				shelfContext,
			);
		},
	);

	server.registerTool(
		"take",
		{
			description:
				"Claim a handoff and return its document, to continue the work. A handoff can be claimed once. " +
				"A teammate's handoff needs the user's confirmation, and this tool never brings its code into the repository.",
			inputSchema: z.object({
				id: handoffIdSchema,
				confirmed: z.boolean().optional().describe("True once the user has said yes to a teammate's handoff"),
				cwd: cwdSchema,
			}),
			annotations: { destructiveHint: false },
		},
		async ({ id, confirmed, cwd }, request) => {
			const confirmation = new Confirmation(server, request, confirmed);
			confirmation.assertNotRefused("Nothing was taken.");
			let prompt: ConfirmationPrompt | undefined;
			const shelfContext = await openContext(cwd);
			const takeResult = await takeHandoff(shelfContext, id, {
				async confirm(takePrompt) {
					prompt = takePrompt;
					return confirmation.status === "accepted";
				},
				skipCode: true,
				// The client never receives the result of a cancelled call. Throwing here releases the claim.
				deliver: () => request.mcpReq.signal.throwIfAborted(),
			});
			if (!takeResult) return confirmation.request("Nothing was taken.", prompt as ConfirmationPrompt);
			// A local handoff with a record was built by code from the user's own session, so its rules still apply.
			const isOwn = takeResult.record && !takeResult.handoff.to;
			const document = isOwn
				? `${formatClaimNotice(takeResult.handoff.id)}\n\n${takeResult.document}`
				: takeResult.untrustedDocument;
			return createToolResult(document, { ...toHandoffJson(takeResult.handoff), document }, shelfContext);
		},
	);
};

const confirmedSchema = z
	.boolean()
	.optional()
	.describe("True once the user has seen what a first call returned, and said yes");
const noteSchema = z.string().optional().describe("A note of at most 2,000 characters");
const TEAM_TOOL_ANNOTATIONS = { destructiveHint: false, openWorldHint: true };

const MAX_PREVIEWS = 10;

/** Registers `send`, `reply`, `decline` and `done`. */
export const registerTeamTools: ToolRegistrar = (server, openContext) => {
	/** The proposals that were shown to the user, oldest first, by the tool's name and arguments. */
	const previews = new Map<string, { proposal: Proposal; shelfContext: ShelfContext }>();

	/**
	 * Executes the proposal that the user saw and confirmed, or else previews a new one. A send needs a preview, because
	 * it transmits more than its arguments say.
	 */
	async function runTeamAction(
		call: readonly [tool: string, ...args: (string | undefined)[]],
		confirmation: Confirmation,
		cwd: string | undefined,
		propose: (shelfContext: ShelfContext) => Promise<Proposal>,
	): Promise<CallToolResult | InputRequiredResult> {
		const key = JSON.stringify([...call, cwd]);
		const preview = confirmation.status === "accepted" ? previews.get(key) : undefined;
		previews.delete(key);
		confirmation.assertNotRefused("Nothing was sent.");
		const shelfContext = preview?.shelfContext ?? (await openContext(cwd));
		const proposal = preview?.proposal ?? (await propose(shelfContext));
		const isConfirmed = confirmation.status === "accepted" && (preview !== undefined || call[0] !== "send");
		if (proposal.writesToRemote && !isConfirmed) {
			previews.set(key, { proposal, shelfContext });
			for (const expiredKey of [...previews.keys()].slice(0, -MAX_PREVIEWS)) previews.delete(expiredKey);
			return confirmation.request("Nothing was sent.", proposal);
		}
		const { handoff, report } = await proposal.execute();
		return createToolResult(report, { ...toHandoffJson(handoff), report }, shelfContext);
	}

	server.registerTool(
		"send",
		{
			description:
				"Send a saved handoff and the unpushed work to a teammate, or pass on one that the user holds. Needs the user's confirmation.",
			inputSchema: z.object({
				id: handoffIdSchema,
				to: z.string().describe("An e-mail address or an @name"),
				note: noteSchema,
				confirmed: confirmedSchema,
				cwd: cwdSchema,
			}),
			annotations: TEAM_TOOL_ANNOTATIONS,
		},
		({ id, to, note, confirmed, cwd }, request) =>
			runTeamAction(["send", id, to, note], new Confirmation(server, request, confirmed), cwd, (shelfContext) =>
				proposeSend(shelfContext, id, to, note),
			),
	);

	server.registerTool(
		"reply",
		{
			description: "Write in a handoff's thread, before or after it is taken. Needs the user's confirmation.",
			inputSchema: z.object({
				id: handoffIdSchema,
				text: z.string().describe("At most 2,000 characters"),
				confirmed: confirmedSchema,
				cwd: cwdSchema,
			}),
			annotations: TEAM_TOOL_ANNOTATIONS,
		},
		({ id, text, confirmed, cwd }, request) =>
			runTeamAction(["reply", id, text], new Confirmation(server, request, confirmed), cwd, (shelfContext) =>
				proposeThreadAction(shelfContext, "reply", id, text),
			),
	);

	for (const [action, description] of [
		["decline", "Give a teammate's handoff back to its sender. Needs the user's confirmation."],
		["done", "Close a handoff permanently. Needs the user's confirmation."],
	] as const) {
		server.registerTool(
			action,
			{
				description,
				inputSchema: z.object({ id: handoffIdSchema, note: noteSchema, confirmed: confirmedSchema, cwd: cwdSchema }),
				annotations: TEAM_TOOL_ANNOTATIONS,
			},
			({ id, note, confirmed, cwd }, request) =>
				runTeamAction([action, id, note], new Confirmation(server, request, confirmed), cwd, (shelfContext) =>
					proposeThreadAction(shelfContext, action, id, note),
				),
		);
	}
};
