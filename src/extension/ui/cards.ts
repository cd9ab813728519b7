// Registers the card renderers. This module loads at Pi's start, so the rendering code in card-view.ts is imported only
// when a card is first shown.

import type { ExtensionContext, Theme, ToolDefinition } from "@earendil-works/pi-coding-agent";
import type { Component } from "@earendil-works/pi-tui";
import { parseOpenedHandoffId } from "../../transcript/markers.ts";
import {
	ENTRY,
	type HopData,
	isNotesRequestEntry,
	joinTextBlocks,
	type OriginData,
} from "../../transcript/pi/entries.ts";
import { importModule } from "../../utils/lazy-import.ts";
import { formatCount } from "../../utils/text.ts";
import type { Session } from "../session.ts";

type CardView = typeof import("./card-view.ts");

const NOTES_PLACEHOLDER = "*The model's reply to a handoff's request is hidden here.*";

const formatNotesProgress = (text: string): string =>
	`*Writing the notes for the handoff… ${formatCount(text.match(/\S+/g)?.length ?? 0, "word")}*`;

/** Shows a card instead of each dossier. The stored session and the model's context are not affected. */
export class CardRenderers {
	readonly #session: Session;
	#cardView: CardView | undefined;
	/** Resolves on `session_start`. After a session switch, Pi renders the conversation before that event. */
	readonly #sessionStarted: Promise<unknown>;
	/** The ids of the origin entries whose next message is a dossier. */
	readonly #originEntryIds = new Set<string>();
	/** The writer's text and thinking in this process. Pi gives a live message no id by which to recognize it. */
	readonly #writerTexts = new Set<string>();

	/** While `isRequestingNotes` returns true, the streaming reply is the writer's. */
	constructor(session: Session, isRequestingNotes: () => boolean) {
		const { pi } = session;
		this.#session = session;
		this.#sessionStarted = new Promise((resolve) => pi.on("session_start", resolve));
		pi.registerEntryRenderer<OriginData>(ENTRY.origin, ({ id, data }, { expanded }, theme) => {
			if (data?.source !== "dossier") return undefined;
			this.#originEntryIds.add(id);
			return this.#createLazyCard((cardView, ctx) => cardView.renderSwitchCard(ctx, id, { expanded, theme }));
		});
		pi.registerEntryRenderer<HopData>(ENTRY.hop, ({ id, data }, _, theme) =>
			data?.inPlace
				? this.#createLazyCard((cardView, ctx) => cardView.renderCompactionCard(ctx, id, theme))
				: undefined,
		);
		pi.registerMessageRenderer(ENTRY.document, ({ content }, { expanded }, theme) =>
			this.#createLazyCard((cardView, ctx) =>
				cardView.renderTakeoverCard(ctx, joinTextBlocks(content), { expanded, theme }),
			),
		);
		pi.registerMessageRenderer(ENTRY.report, ({ content, details }, { expanded }, theme) =>
			this.#createLazyCard((cardView) =>
				cardView.renderReportCard(joinTextBlocks(content), details, { expanded, theme }),
			),
		);
		pi.on("message_end", ({ message }) => {
			if (message.role !== "assistant" || !isRequestingNotes()) return;
			for (const block of message.content)
				if (block.type !== "toolCall")
					this.#writerTexts.add((block.type === "text" ? block.text : block.thinking).trim());
		});
		pi.registerMarkdownTransformer((markdown, { messageType, messageId, isStreaming }) => {
			if (messageType === "user") return this.#hasCard(markdown, messageId) ? "" : markdown;
			if (!(isStreaming ? isRequestingNotes() : this.#isNotesReply(markdown, messageId))) return markdown;
			if (messageType !== "assistant") return "";
			return isStreaming ? formatNotesProgress(markdown) : NOTES_PLACEHOLDER;
		});
	}

	/** Renders a result of the handoff tool, whose raw text is written for the model. */
	readonly renderToolResult: NonNullable<ToolDefinition["renderResult"]> = (
		{ content },
		{ expanded },
		theme: Theme,
		call,
	) =>
		this.#createLazyCard((cardView, ctx) =>
			cardView.renderToolResult(ctx, joinTextBlocks(content), call, { expanded, theme }),
		);

	/** Returns true if a card represents this user message, so that its text must be hidden. */
	#hasCard(markdown: string, messageId: string | undefined): boolean {
		// A message without an id is a live prompt, which is a dossier only after `pi-handoff take --in pi`.
		if (!messageId) return parseOpenedHandoffId(markdown) !== undefined;
		if (this.#originEntryIds.size === 0) return false;
		if (!this.#session.isOpen) return markdown.startsWith("# Handoff\n");
		return this.#originEntryIds.has(this.#session.ctx.sessionManager.getEntry(messageId)?.parentId ?? "");
	}

	/** Returns true for a complete reply to a notes request. A stored reply of one line is a WAIT, and stays visible. */
	#isNotesReply(markdown: string, messageId: string | undefined): boolean {
		if (!messageId) return this.#writerTexts.has(markdown.trim());
		if (!this.#session.isOpen || !markdown.includes("\n")) return false;
		const { sessionManager } = this.#session.ctx;
		const parentEntry = sessionManager.getEntry(sessionManager.getEntry(messageId)?.parentId ?? "");
		return isNotesRequestEntry(parentEntry);
	}

	async #loadCardView(): Promise<void> {
		const [cardView] = await Promise.all([importModule(() => import("./card-view.ts")), this.#sessionStarted]);
		this.#cardView = cardView;
		// Clearing a status triggers a render. Extensions have no direct way to request one.
		if (this.#session.isOpen) this.#session.ctx.ui.setStatus("handoff-card", undefined);
	}

	/** Returns a component that is empty until card-view.ts has loaded, and then shows the result of `renderCard`. */
	#createLazyCard(renderCard: (cardView: CardView, ctx: ExtensionContext) => Component | undefined): Component {
		const session = this.#session;
		if (!this.#cardView) void session.runAndReportErrors(() => this.#loadCardView());
		let card: Component | undefined;
		return {
			render: (width) => {
				try {
					if (this.#cardView && session.isOpen) card ??= renderCard(this.#cardView, session.ctx);
				} catch (error) {
					// An exception during rendering would crash Pi's terminal UI.
					card = this.#cardView?.renderErrorCard(error);
				}
				return card?.render(width) ?? [];
			},
			invalidate: () => card?.invalidate(),
		};
	}
}
