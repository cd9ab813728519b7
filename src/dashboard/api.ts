// Handlers of the dashboard's REST API. The routes and schemas are in routes.ts.

import { OpenAPIHono, type z } from "@hono/zod-openapi";
import type { Proposal } from "../shelf/actions/proposal.ts";
import { proposeSend } from "../shelf/actions/send.ts";
import { proposeThreadAction } from "../shelf/actions/thread.ts";
import { findLocalChanges, isPatchApplied, reviewPatch } from "../shelf/changes/incoming-patch.ts";
import { isCurrentUser, type ShelfContext } from "../shelf/context.ts";
import { BadRequestError } from "../shelf/errors.ts";
import { formatFileList, toHandoffJson } from "../shelf/format.ts";
import { getChangedPaths, getHandoffStatus, getHolderAddress, type Handoff } from "../shelf/handoff.ts";
import { isSameProject } from "../shelf/identity.ts";
import { findHandoffForDisplay, listAllHandoffs } from "../shelf/query.ts";
import { prepareDocumentForReader } from "../shelf/redaction.ts";
import type { ShelfStore } from "../shelf/store.ts";
import { getErrorMessage } from "../utils/errors.ts";
import { readPackageVersion } from "../utils/paths.ts";
import { assertEventCount, type PendingSends } from "./confirmation.ts";
import * as routes from "./routes.ts";
import { listRecentAuthors, ShelfOverview } from "./state.ts";
import { getHandoffGroup } from "./status.ts";
import type { HandoffContents } from "./views/detail.ts";

/**
 * Returns the reason why the handoff's changes cannot be applied to this checkout, if there is one. Checks only a
 * handoff of this project that is waiting for the current user.
 */
async function findCheckoutConflict(
	shelfContext: ShelfContext,
	handoff: Handoff,
	patch?: Buffer,
): Promise<string | undefined> {
	const { root, project } = shelfContext;
	const isWaitingForUser =
		getHandoffStatus(handoff) === "waiting" && isCurrentUser(shelfContext, getHolderAddress(handoff));
	if (!root || !isWaitingForUser || !isSameProject(handoff.project, project)) return undefined;
	// A patch that is based on unpushed commits cannot be tested, so only its paths are compared.
	if (patch && !handoff.commits) {
		const { rejectionReason } = await reviewPatch(root, patch);
		return rejectionReason && !(await isPatchApplied(root, patch)) ? rejectionReason : undefined;
	}
	const overlappingPaths = await findLocalChanges(root, getChangedPaths(handoff));
	return overlappingPaths.length > 0
		? `it overlaps with your own changes in ${formatFileList(overlappingPaths)}`
		: undefined;
}

/**
 * Reads a handoff's document and patch and checks the patch against the checkout. Writes nothing and does not contact
 * the remote. An error in reading or checking the patch is returned as `obstacle`.
 */
export async function readHandoffContents(
	shelfContext: ShelfContext,
	store: ShelfStore,
	handoff: Handoff,
): Promise<HandoffContents> {
	const document = (await store.readDocuments([handoff])).get(handoff.id);
	try {
		const patch = await store.readPatch(handoff);
		return { document, patch: patch?.toString(), obstacle: await findCheckoutConflict(shelfContext, handoff, patch) };
	} catch (error) {
		return { document, obstacle: getErrorMessage(error).replace(/\.$/, "") };
	}
}

const serializeHandoff = (handoff: Handoff) => toHandoffJson(handoff) as z.infer<typeof routes.handoffResponseSchema>;

/**
 * Creates the REST API. An authenticated request counts as the user's confirmation, so actions run without a prompt.
 * `onChange` is awaited after each action, before the response is sent.
 */
export function createApi(
	openShelfContext: () => Promise<ShelfContext>,
	pendingSends: PendingSends,
	onChange: (handoff: Handoff) => Promise<void>,
): OpenAPIHono {
	const executeProposal = async (proposal: Proposal) => {
		const { handoff, report } = await proposal.execute();
		await onChange(handoff);
		return { handoff: serializeHandoff(handoff), report };
	};
	const api = new OpenAPIHono({
		defaultHook(result) {
			if (result.success) return;
			const problems = result.error.issues.map(({ path, message }) => `${path.join(".") || "The body"}: ${message}.`);
			throw new BadRequestError(problems.join(" "));
		},
	});

	api.openapi(routes.listRoute, async (context) => {
		const { q, status, group, limit, offset } = context.req.valid("query");
		const shelfContext = await openShelfContext();
		const [listing, authors] = await Promise.all([
			listAllHandoffs(shelfContext),
			q ? listRecentAuthors(shelfContext) : [],
		]);
		const overview = new ShelfOverview(shelfContext, listing, authors);
		const matchingHandoffs = overview
			.searchHandoffs(q)
			.filter((handoff) => !status || getHandoffStatus(handoff) === status)
			.filter((handoff) => !group || getHandoffGroup(shelfContext, handoff) === group);
		const handoffs = matchingHandoffs.slice(offset, offset + limit).map(serializeHandoff);
		return context.json({ handoffs, total: matchingHandoffs.length, problems: [...overview.problems] }, 200);
	});
	api.openapi(routes.showRoute, async (context) => {
		const shelfContext = await openShelfContext();
		const [{ store, handoff }, listing] = await Promise.all([
			findHandoffForDisplay(shelfContext, context.req.valid("param").id),
			listAllHandoffs(shelfContext),
		]);
		const overview = new ShelfOverview(shelfContext, listing);
		const conflicts = overview.findOverlaps(handoff).map(({ other, paths }) => ({ id: other.id, paths: [...paths] }));
		const contents = await readHandoffContents(shelfContext, store, handoff);
		const { id } = handoff;
		const document = contents.document && prepareDocumentForReader(shelfContext, "dashboard", id, contents.document);
		return context.json(
			{
				...serializeHandoff(handoff),
				...contents,
				document,
				chain: overview.getChainIds(handoff),
				conflicts,
				warnings: [...shelfContext.warnings],
			},
			200,
		);
	});
	api.openapi(routes.sendRoute, async (context) => {
		const { to, note } = context.req.valid("json");
		return context.json(
			await executeProposal(await proposeSend(await openShelfContext(), context.req.valid("param").id, to, note)),
			200,
		);
	});
	api.openapi(routes.proposeRoute, async (context) => {
		const { to, note } = context.req.valid("json");
		const sendProposal = await proposeSend(await openShelfContext(), context.req.valid("param").id, to, note);
		const { question, summary, document, review } = sendProposal;
		return context.json({ proposal: pendingSends.add(sendProposal), question, summary, document, review }, 200);
	});
	api.openapi(routes.confirmRoute, async (context) =>
		context.json(await pendingSends.confirm(context.req.valid("param").proposal, executeProposal), 200),
	);
	api.openapi(routes.replyRoute, async (context) => {
		const proposal = await proposeThreadAction(
			await openShelfContext(),
			"reply",
			context.req.valid("param").id,
			context.req.valid("json").text,
		);
		return context.json(await executeProposal(proposal), 200);
	});
	for (const [action, route] of [
		["decline", routes.declineRoute],
		["done", routes.doneRoute],
	] as const) {
		api.openapi(route, async (context) => {
			const { note, eventCount } = context.req.valid("json");
			const proposal = await proposeThreadAction(await openShelfContext(), action, context.req.valid("param").id, note);
			assertEventCount(proposal.snapshot, eventCount);
			return context.json(await executeProposal(proposal), 200);
		});
	}

	api.openAPIRegistry.registerComponent("securitySchemes", "token", { type: "http", scheme: "bearer" });
	const info = { title: "pi-handoff", version: readPackageVersion() };
	api.doc31("/api/openapi.json", { openapi: "3.1.0", info, security: [{ token: [] }] });
	return api;
}
