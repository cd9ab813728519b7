// Posts a team event to the project's webhook. The code that delivers it is loaded only if a URL is set.

import { findWebhookUrl } from "../settings/loader.ts";
import { importModule } from "../utils/lazy-import.ts";
import type { ShelfContext } from "./context.ts";
import { findLastSentEvent, type Handoff, type ShelfEvent } from "./handoff.ts";

/** Returns the team `handoff` as it was directly after `event`. A forward moves the previous note into its event. */
function rewindToEvent(handoff: Handoff, event: ShelfEvent): Handoff {
	const earlierHandoff = { ...handoff, events: handoff.events.slice(0, handoff.events.indexOf(event) + 1) };
	const sentEvent = findLastSentEvent(earlierHandoff);
	if (sentEvent === findLastSentEvent(handoff)) return earlierHandoff;
	return { ...earlierHandoff, to: sentEvent?.to, note: sentEvent?.text };
}

/** Posts `event`, an element of `handoff.events`. The events of a local handoff are private. Never rejects. */
export async function notifyWebhook(context: ShelfContext, handoff: Handoff, event: ShelfEvent): Promise<void> {
	const url = handoff.to && (await findWebhookUrl(context.dataDirectory, context.cwd).catch(() => undefined));
	if (!url) return;
	await importModule(() => import("./webhook.ts")).then(
		({ postLastEvent }) => postLastEvent(context, url, rewindToEvent(handoff, event)),
		() => {},
	);
}
