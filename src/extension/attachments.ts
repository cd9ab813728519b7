// Reads the files that a goal mentions as `@path`, in the format in which Pi attaches files to a first prompt.

import { existsSync, readFileSync, statSync } from "node:fs";
import { basename, resolve } from "node:path";
import { detectSupportedImageMimeTypeFromFile, resizeImage } from "@earendil-works/pi-coding-agent";
import { parseFileMentions } from "../handoff/options.ts";
import type { Attachments } from "../queue/journal.ts";
import { isPrivateFile } from "../redaction/private-files.ts";
import type { TranscriptImage } from "../transcript/types.ts";
import { getErrorMessage } from "../utils/errors.ts";
import { readTextFile } from "../utils/fs.ts";
import { expandHome, resolveRealPath } from "../utils/paths.ts";
import { estimateTextTokens } from "../utils/text.ts";
import { createCurrentRedactor } from "./redaction.ts";
import type { Session } from "./session.ts";

const MAX_TEXT_BYTES = 2_000_000;
const MAX_IMAGE_BYTES = 50_000_000;
const MAX_CONTEXT_WINDOW_SHARE = 0.25;

async function readAttachment(path: string): Promise<{ text: string; image?: TranscriptImage }> {
	if ([path, resolveRealPath(path)].some((name) => isPrivateFile(basename(name))))
		throw new Error("it is a private file.");
	const mimeType = await detectSupportedImageMimeTypeFromFile(path);
	if (!mimeType) return { text: `<file name="${path}">\n${readTextFile(path, MAX_TEXT_BYTES)}\n</file>` };
	const image = statSync(path).size <= MAX_IMAGE_BYTES && (await resizeImage(readFileSync(path), mimeType));
	if (!image) throw new Error("the image is damaged or too large.");
	return { text: `<file name="${path}"></file>`, image: { data: image.data, mimeType: image.mimeType } };
}

/**
 * Reads the files that `goalText` mentions, and passes their text through other extensions' `input` hooks. A mention
 * that names no file stays plain text, with a warning if it looks like a path. Throws if a file cannot be attached.
 */
export async function readAttachments(
	session: Session,
	goalText: string,
	contextWindow = Number.POSITIVE_INFINITY,
): Promise<{ attachments?: Attachments; warnings: string[] }> {
	const resolveMention = (mention: string): string => resolve(session.ctx.cwd, expandHome(mention));
	const getStats = (mention: string) =>
		existsSync(resolveMention(mention)) ? statSync(resolveMention(mention)) : undefined;
	const mentions = parseFileMentions(goalText);
	const paths = mentions.filter((mention) => getStats(mention)?.isFile());
	const warnings = mentions
		.filter((mention) => /\.\w+$/.test(mention) && !getStats(mention))
		.map((mention) => `@${mention} was not attached, because there is no such file.`);
	if (paths.length === 0) return { warnings };
	const files = await Array.fromAsync(paths, (path) =>
		readAttachment(resolveMention(path)).catch((error) => {
			throw new Error(`@${path} cannot be attached: ${getErrorMessage(error)} Name it without the @.`, {
				cause: error,
			});
		}),
	);
	const text = createCurrentRedactor(session).redactDocument(files.map((file) => file.text).join("\n"));
	const [tokenCount, maxTokens] = [estimateTextTokens(text), Math.floor(contextWindow * MAX_CONTEXT_WINDOW_SHARE)];
	if (tokenCount > maxTokens)
		throw new Error(
			`The attached files have ${tokenCount} tokens, and the limit is ${maxTokens}. Name some without the @.`,
		);
	const result = await session.hooks.runInputHooks(text);
	if (result.action === "handled")
		throw new Error("Another extension's input hook refused the attached files, so nothing was handed off.");
	const images = files.flatMap(({ image }) => image ?? []);
	return { attachments: { paths, text: result.action === "transform" ? result.text : text, images }, warnings };
}
