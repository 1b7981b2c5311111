// mbarriers, bulk copies and clusters as one-line calls. Every wait is bounded.

#define PTX(text, ...) asm volatile(text :: __VA_ARGS__ : "memory")
#define PTX0(text) asm volatile(text ::: "memory")
#define S(pointer) "r"(shared_address(pointer))
#define CLUSTERED(name, ...) \
    extern "C" __global__ void __cluster_dims__(__VA_ARGS__) name(const u32 *in, u32 *out, u32 n)
#define SPECIAL(name) [] { u32 v; asm volatile("mov.u32 %0, %%" #name ";" : "=r"(v)); return v; }()

struct alignas(64) Map { u32 words[32]; };

INLINE void init(u64 *flag, u32 count) { PTX("mbarrier.init.shared.b64 [%0], %1;", S(flag), "r"(count)); }
INLINE void arrive(u64 *flag) { PTX("mbarrier.arrive.shared.b64 _, [%0];", S(flag)); }
INLINE void expect(u64 *flag, u32 bytes) {
    PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;", S(flag), "r"(bytes));
}
INLINE u32 test(u64 *flag, u32 parity) {
    u32 done;
    asm volatile("{.reg .pred p; mbarrier.test_wait.parity.acquire.cluster.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}"
                 : "=r"(done) : S(flag), "r"(parity) : "memory");
    return done;
}
INLINE void wait(u64 *flag, u32 parity) {
#pragma unroll 1
    for (int tries = 0; tries < 1000000 && !test(flag, parity); tries++) {}
}
INLINE void fence_proxy() { PTX0("fence.proxy.async;"); }
INLINE void fetch(void *to, const void *from, u32 bytes, u64 *flag) {
    PTX("cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];",
        S(to), "l"(from), "r"(bytes), S(flag));
}
INLINE void send(void *to, const void *from, u32 bytes) {
    PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;", "l"(to), S(from), "r"(bytes));
}
INLINE void drain() { PTX0("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"); }
INLINE void sync_cluster() { PTX0("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;"); }
INLINE u32 in_block(const void *pointer, u32 rank) {
    u32 address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : S(pointer), "r"(rank));
    return address;
}
INLINE bool elected() {
    u32 is;
    asm volatile("{.reg .pred p; elect.sync _|p, -1; selp.u32 %0, 1, 0, p;}" : "=r"(is));
    return is;
}
INLINE void set_up(u64 *flag, u32 count) {
    if (TID == 0) init(flag, count);
    fence_proxy();
    __syncthreads();
}
