/** How a topic's messages are written. */
export const formatShape = {};
