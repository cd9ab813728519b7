// Derives the title of a handoff that was saved without one.

import { ParsedDossier, type ParsedSection } from "../dossier/parse.ts";
import { findFirstRequest } from "../record/user-messages.ts";
import { normalizeHeading, REQUIRED_HEADINGS, summarizeMarkdown } from "../utils/markdown.ts";
import type { ShelfContext } from "./context.ts";
import { findHandoff } from "./query.ts";

const UNTITLED = "Untitled";
/** The first sentence of a built-in template's dossier without notes. It says nothing about the work. */
const NO_NOTES_OPENING = "See the user's words below.";

/** Returns the goal or else the first request that a dossier quotes. Undefined if it quotes no message. */
function findQuotedRequest(dossier: ParsedDossier): string | undefined {
	const messages = dossier.userMessages.map((text, place) => ({ id: "", place, kind: "typed", text }) as const);
	const request = findFirstRequest(messages);
	return request && summarizeMarkdown(dossier.goal || request.text);
}

/**
 * Derives a title from the first available of: the top heading, unless it is just "Handoff" or "Dossier"; the Task
 * section; `firstRequest`; the request that the document quotes; the first line of text in a required section.
 */
export function deriveTitle(document: string, firstRequest?: string): string {
	const dossier = new ParsedDossier(document);
	const partIndexes = [...REQUIRED_HEADINGS, "Task"].map((title) =>
		dossier.sections.indexOf(dossier.findSection(title) as ParsedSection),
	);
	const firstPartIndex = Math.min(...partIndexes.filter((index) => index >= 0));
	const topHeading = dossier.sections.slice(1, firstPartIndex)[0]?.title ?? "";
	if (!["", "handoff", "dossier"].includes(normalizeHeading(topHeading))) return topHeading;
	const taskSection = dossier.findSection("Task");
	const request = !taskSection && (firstRequest || findQuotedRequest(dossier));
	if (request) return request;
	const firstTextLine = [taskSection, ...dossier.sections.slice(firstPartIndex)]
		.flatMap((section) => section?.bodyLines ?? [])
		.find((line) => /[\p{L}\p{N}]/u.test(line));
	if (!firstTextLine || firstTextLine.startsWith(NO_NOTES_OPENING)) return UNTITLED;
	return firstTextLine.replace(/^\s*[>*-]\s+/, "");
}

/** Reads the title of handoff `id`. It contacts the team remote only if the cached listing lacks the handoff. */
async function readTitle(context: ShelfContext, id: string): Promise<string> {
	const cachedHandoff = (await context.getTeamStore())?.listCached().find((handoff) => handoff.id === id);
	return (cachedHandoff ?? (await findHandoff(context, id)).handoff).title;
}

/** Like `deriveTitle`, but a document that names no work gets the title of the handoff `parentId`, which it continues. */
export async function deriveOrInheritTitle(
	context: ShelfContext,
	document: string,
	firstRequest: string | undefined,
	parentId: string | undefined,
): Promise<string> {
	const title = deriveTitle(document, firstRequest);
	return title === UNTITLED && parentId ? readTitle(context, parentId).catch(() => title) : title;
}
