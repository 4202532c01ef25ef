const SIZE_BYTES = 4;
/** Above any response that a broker may send. More means that the other end speaks something else. */
export const FRAME_BYTES_MAX = 2 ** 28;

/**
 * Gathers Kafka's responses, each a size and that many bytes, as a socket's `onread`. The socket fills each one in place:
 * joining it from pieces, and collecting those, took a sixth of a run's time.
 */
export class FrameReader {
  private frame = Buffer.alloc(SIZE_BYTES);
  private hasSize = false;
  private filled = 0;

  constructor(
    private readonly onFrame: (frame: Buffer) => void,
    private readonly onFault: (error: Error) => void,
  ) {}

  readonly buffer = () => this.frame.subarray(this.filled);

  readonly callback = (length: number): boolean => {
    this.filled += length;
    if (this.filled < this.frame.length) return true;
    const { frame, hasSize } = this;
    const size = frame.readInt32BE();
    const isSound = size > 0 && size <= FRAME_BYTES_MAX;
    this.hasSize = !hasSize && isSound;
    this.frame = Buffer.allocUnsafe(SIZE_BYTES + (this.hasSize ? size : 0));
    this.filled = this.hasSize ? this.frame.writeInt32BE(size) : 0;
    if (hasSize) this.onFrame(frame);
    else if (!isSound) this.onFault(new Error("its answer is not in Kafka's protocol"));
    return true;
  };
}
